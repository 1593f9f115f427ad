package selfservice

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenon-faas/tenon/internal/cli"
	"github.com/tenon-faas/tenon/internal/record/audit"
)

// Open is a [cli.Opener] for the tenant that is signed in.
func Open(ctx context.Context, path string) (io.ReadCloser, error) {
	c, err := savedClient()
	if err != nil {
		return nil, err
	}
	request, err := c.request(ctx, "GET", path, nil)
	if err != nil {
		return nil, err
	}
	return c.open(request)
}

func auditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "audit", Short: "Show who changed what, the newest first", Args: cobra.NoArgs,
		Long: "Show who changed what, the newest first.\n\n" +
			"With $TENON_ADMIN_TOKEN it shows every tenant, deleted ones too. " +
			"Otherwise it shows the one that is signed in.",
		Example: "  tenon audit --object hello --since 7d\n  tenon audit --outcome refused -o json",
	}
	limit := cmd.Flags().UintP("limit", "n", audit.DefaultLimit, "how many entries, or 0 for all")
	filters := map[string]*string{}
	for _, filter := range []struct{ name, usage string }{
		{"since", "a time in RFC 3339, a date, or a time ago such as 90m or 7d"},
		{"until", "the same, for the end"},
		{"actor", "an e-mail address, a key's id, a team, or operator"},
		{"action", "such as deleteFunction"},
		{"object", "such as a function's name"},
		{"outcome", "done, refused or failed"},
		{"tenant", "for the operator: only this tenant"},
	} {
		filters[filter.name] = cmd.Flags().String(filter.name, "", filter.usage)
	}
	open := cli.OperatorOrTenant(cmd, Open)
	return defineSignedOut(cmd, func(s *session, _ []string) error {
		query := url.Values{}
		for name, value := range filters {
			query.Set(name, *value)
		}
		page, err := readAudit(s.ctx, open, query, int(*limit))
		if err != nil {
			return err
		}
		answer, _ := json.Marshal(page) // plain data
		return s.result(answer, func() {
			rows := each(page.Entries, auditRow)
			s.table("TIME,TENANT,WHO,FROM,ACTION,OBJECT,OUTCOME,DETAILS", rows, "There is no such entry.")
			if page.Next != "" {
				s.note("There may be older entries; --limit 0 shows all.")
			}
		})
	})
}

// readAudit reads and joins pages until it has limit entries. A limit of 0 reads all.
func readAudit(ctx context.Context, open cli.Opener, query url.Values, limit int) (audit.Page, error) {
	all := audit.Page{Entries: []audit.Entry{}}
	for {
		query.Set("limit", strconv.Itoa(audit.MaxLimit))
		if limit > 0 {
			query.Set("limit", strconv.Itoa(min(limit-len(all.Entries), audit.MaxLimit)))
		}
		body, err := open(ctx, "/audit?"+query.Encode())
		if err != nil {
			return all, err
		}
		var page audit.Page
		err = json.NewDecoder(body).Decode(&page)
		_ = body.Close()
		if err != nil {
			return all, fail(exitUnavailable, "the answer cannot be read (%v); try again", err)
		}
		all.Entries = append(all.Entries, page.Entries...)
		all.Next = page.Next
		query.Set("before", page.Next)
		if page.Next == "" || limit > 0 && len(all.Entries) >= limit {
			return all, nil
		}
	}
}

func auditRow(e audit.Entry) []string {
	who := e.Actor.Kind + " " + e.Actor.Name
	if e.Actor.Kind == audit.Person {
		who = e.Actor.Name
	}
	if e.Actor.Team != "" {
		who += " (" + e.Actor.Team + ")"
	}
	outcome := e.Outcome
	if outcome != audit.Done {
		outcome = fmt.Sprintf("%s (%d)", outcome, e.Status)
	}
	return []string{
		e.Time.Local().Format(time.DateTime), e.Tenant, who, cmp.Or(e.Address, "-"),
		e.Action, cmp.Or(e.Object, "-"), outcome, cmp.Or(e.Reason, strings.Join(e.Changes, ",")),
	}
}
