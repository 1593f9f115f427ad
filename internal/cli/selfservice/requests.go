package selfservice

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenon-faas/tenon/internal/base/shell"
	"github.com/tenon-faas/tenon/internal/console/api"
	"github.com/tenon-faas/tenon/internal/record/requests"
)

// maxCauseColumn is how many characters of a cause the table shows.
const maxCauseColumn = 80

func requestsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "requests NAME", Short: "Show a function's calls, the newest first",
		Args: cobra.ExactArgs(1), ValidArgsFunction: completeFunctions(),
		Example: "  tenon requests hello --failed\n  tenon requests hello --min-duration 250ms --since 1h -o json",
	}
	flags := cmd.Flags()
	failed := flags.Bool("failed", false, "only calls that failed, or that Tenon refused")
	slow := flags.Bool("slow", false, "only calls that took a second or more")
	filters := map[string]*string{
		"min_duration": flags.String("min-duration", "", "only calls that took this long or more, such as 250ms"),
		"request_id":   flags.String("request", "", "only the call with this id, and the whole cause of its failure"),
		"revision":     flags.String("revision", "", "only calls that this revision has served"),
		"stage":        flags.String("stage", "", "only calls of this stage, such as production"),
		"since":        flags.String("since", "", "leave out what is older, such as 10m, 2d or 2026-03-01"),
	}
	limit := flags.UintP("limit", "n", 50, "how many calls, or 0 for all")
	return define(cmd, func(s *session, args []string) error {
		query := url.Values{"failed": {strconv.FormatBool(*failed)}, "slow": {strconv.FormatBool(*slow)}}
		for name, value := range filters {
			query.Set(name, *value)
		}
		page, err := s.readRequests(args[0], query, int(*limit))
		if err != nil {
			return err
		}
		answer, _ := json.Marshal(page) // plain data
		return s.result(answer, func() { s.printRequests(args[0], page, query.Get("request_id") != "") })
	})
}

// readRequests reads and joins pages until it has limit calls. A limit of 0 reads all.
func (s *session) readRequests(function string, query url.Values, limit int) (api.Requests, error) {
	all := api.Requests{Requests: []api.Request{}}
	for {
		query.Set("limit", strconv.Itoa(requests.MaxLimit))
		if limit > 0 {
			query.Set("limit", strconv.Itoa(min(limit-len(all.Requests), requests.MaxLimit)))
		}
		var page api.Requests
		if _, err := s.call(s.ctx, "GET", functionPath(function)+"/requests?"+query.Encode(), nil, &page); err != nil {
			return all, err
		}
		all.Requests = append(all.Requests, page.Requests...)
		all.LeftOut += page.LeftOut
		all.Next = page.Next
		query.Set("cursor", page.Next)
		if page.Next == "" || limit > 0 && len(all.Requests) >= limit {
			return all, nil
		}
	}
}

// printRequests prints the table, and how to go on from it. wholeCauses adds each cause in full.
func (s *session) printRequests(function string, page api.Requests, wholeCauses bool) {
	calls := page.Requests
	s.table("TIME,REQUEST,METHOD,PATH,STATUS,DURATION,REVISION,STAGE,CAUSE", each(calls, requestRow),
		"There is no such call. A call shows about a second after its end.")
	for _, call := range calls {
		if wholeCauses && call.Cause != "" {
			s.print("\n%s", call.Cause)
		}
	}
	if page.LeftOut > 0 {
		s.note("Under load, %d other calls of this time were not kept.", page.LeftOut)
	}
	if page.Next != "" {
		s.note("There are older calls; --limit 0 shows all.")
	}
	if len(calls) > 0 {
		firstFailed := slices.IndexFunc(calls, func(call api.Request) bool { return call.Failed })
		example := calls[max(firstFailed, 0)]
		id := shell.Word(example.RequestID)
		if !wholeCauses && len(example.Cause) > maxCauseColumn {
			s.note("See a whole cause: tenon requests %s --request %s", function, id)
		}
		s.note("See what a call has printed: tenon logs %s --request %s", function, id)
	}
}

func requestRow(call api.Request) []string {
	took := fmt.Sprintf("%.1f ms", call.DurationMS)
	if call.Cold {
		took += " (cold)"
	}
	revision := "-"
	if call.Revision > 0 {
		revision = strconv.FormatInt(call.Revision, 10)
	}
	cause := []rune(strings.Join(strings.Fields(cmp.Or(call.Cause, call.Reason)), " "))
	if len(cause) > maxCauseColumn {
		cause = append(cause[:maxCauseColumn-1], '…')
	}
	return []string{
		call.Time.Local().Format("2006-01-02 15:04:05.000"), call.RequestID, call.Method, call.Path,
		strconv.Itoa(call.Status), took, revision, cmp.Or(call.Stage, "-"), string(cause),
	}
}
