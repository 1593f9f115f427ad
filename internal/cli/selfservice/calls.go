package selfservice

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/call/async"
	"github.com/tenon-faas/tenon/internal/cli"
)

// The pause between two polls of a stored call doubles from firstPoll up to longestPoll.
const firstPoll, longestPoll = 50 * time.Millisecond, 2 * time.Second

func callsCommand() *cobra.Command {
	cmd := group("calls", "Follow the calls that were stored, and replay dead letters",
		listCallsCommand(), showCallCommand(), resultCommand(),
		changeCallsCommand("replay"), changeCallsCommand("discard"))
	cmd.Long = cmd.Short + ".\n\n" +
		"A call is stored by tenon invoke --async, or by the header Prefer: respond-async."
	return cmd
}

// defineCalls is define for a command about stored calls. It asks the console or, with --tenant, a router. base is the
// path of the tenant's calls there.
func defineCalls(cmd *cobra.Command, run func(s *session, base string, args []string) error) *cobra.Command {
	tenant := cmd.Flags().String("tenant", "",
		"a namespace, to ask $TENON_ROUTER_URL with its token in $TENON_TOKEN, or with $TENON_ADMIN_TOKEN")
	return defineSignedOut(cmd, func(s *session, args []string) (err error) {
		if *tenant == "" {
			if s.client, err = savedClient(); err != nil {
				return err
			}
			return run(s, "/calls", args)
		}
		s.client = &client{url: strings.TrimSuffix(os.Getenv("TENON_ROUTER_URL"), "/"), base: async.RouterPath}
		s.Token = cmp.Or(os.Getenv("TENON_ADMIN_TOKEN"), os.Getenv(tokenVariable))
		if s.Token == "" || s.url == "" {
			return fail(cli.ExitUsage,
				"--tenant needs the router's URL in $TENON_ROUTER_URL, and the tenant's token in $TENON_TOKEN or the "+
					"operator's in $TENON_ADMIN_TOKEN")
		}
		return run(s, url.PathEscape(*tenant), args)
	})
}

func completeCalls(query string) cobra.CompletionFunc {
	return complete("/calls"+query, func(page async.CallPage) []string {
		return each(page.Calls, func(c async.StoredCall) string {
			return cobra.CompletionWithDesc(c.ID, c.Function+", "+string(c.State))
		})
	})
}

func listCallsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "list [FUNCTION]", Short: "List the stored calls, the latest first",
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: completeFunctions(),
		Example: "  tenon calls list --state dead",
	}
	state := cmd.Flags().String("state", "", "waiting, done, dead, discarded or expired")
	completeFlag(cmd, "state", []string{"waiting", "done", "dead", "discarded", "expired"})
	limit := cmd.Flags().UintP("limit", "n", async.DefaultLimit, "how many, or 0 for all")
	return defineCalls(cmd, func(s *session, base string, args []string) error {
		query := url.Values{"state": {*state}, "function": args}
		page, err := s.readCalls(base, query, int(*limit))
		if err != nil {
			return err
		}
		answer, _ := json.Marshal(page) // plain data
		return s.result(answer, func() {
			s.table("ID,FUNCTION,STATE,ACCEPTED,TRIES,NEXT,OUTCOME", each(page.Calls, callRow),
				"There is no such call; tenon invoke --async makes one.")
			if page.Next != "" {
				s.note("There are older ones; --limit 0 shows all.")
			}
			if dead := page.Counts[async.Dead]; dead > 0 {
				s.note(
					"Dead letters: %d. Replay them with tenon calls replay, or give them up with tenon calls discard.",
					dead)
			}
		})
	})
}

// readCalls reads and joins pages until it has limit calls. A limit of 0 reads all.
func (s *session) readCalls(base string, query url.Values, limit int) (async.CallPage, error) {
	calls := []async.StoredCall{}
	query.Set("before", "")
	for {
		size := async.MaxLimit
		if limit > 0 {
			size = min(limit-len(calls), size)
		}
		query.Set("limit", strconv.Itoa(size))
		var page async.CallPage
		if _, err := s.call(s.ctx, "GET", base+"?"+query.Encode(), nil, &page); err != nil {
			return page, err
		}
		calls = append(calls, page.Calls...)
		if page.Next == "" || limit > 0 && len(calls) >= limit {
			page.Calls = calls
			return page, nil
		}
		query.Set("before", page.Next)
	}
}

func callRow(c async.StoredCall) []string {
	outcome, _, _ := strings.Cut(c.Error, "\n")
	if outcome == "" && c.Result != nil {
		outcome = statusLine(c.Result.Status)
	}
	return []string{
		c.ID, c.Function, string(c.State), relative(&c.AcceptedAt),
		strconv.Itoa(c.Tries), nextTry(c), cmp.Or(outcome, "-"),
	}
}

func nextTry(c async.StoredCall) string {
	if c.NextTry != nil && !c.NextTry.After(time.Now()) {
		return "in its turn"
	}
	return relative(c.NextTry)
}

func statusLine(status int) string {
	return strings.TrimSpace(fmt.Sprint(status, " ", http.StatusText(status)))
}

func showCallCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "show ID", Short: "Show a call's state, request and last answer",
		Args: cobra.ExactArgs(1), ValidArgsFunction: completeCalls(""),
	}
	return defineCalls(cmd, func(s *session, base string, args []string) error {
		var c async.StoredCall
		answer, err := s.call(s.ctx, "GET", base+"/"+url.PathEscape(args[0]), nil, &c)
		if err != nil {
			return err
		}
		return s.result(answer, func() {
			s.print("State:     %s\nFunction:  %s\nAccepted:  %s\nTries:     %d",
				c.State, c.Function, c.AcceptedAt.Local().Format(time.DateTime), c.Tries)
			if c.NextTry != nil {
				s.print("Next try:  %s", nextTry(c))
			}
			if c.Error != "" {
				s.print("Error:     %s", c.Error)
			}
			s.print("\n%s %s", c.Method, c.Path)
			s.printMessage(c.Request)
			if c.Result != nil {
				s.print("\n%s", statusLine(c.Result.Status))
				s.printMessage(c.Result)
			}
		})
	})
}

func (s *session) printMessage(m *async.CallMessage) {
	if m == nil {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(m.Headers)) {
		s.print("%s: %s", name, strings.Join(m.Headers[name], ", "))
	}
	switch {
	case m.BodyBase64 != nil:
		s.print("\n(%s of binary data)", sizeOf(m.Size))
	case m.Truncated || int64(len(m.Body)) < m.Size:
		s.print("\n%s\n(and more)", m.Body)
	case m.Body != "":
		s.print("\n%s", strings.TrimSuffix(m.Body, "\n"))
	}
}

func resultCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "result ID", Short: "Print the function's answer to a stored call",
		Args: cobra.ExactArgs(1), ValidArgsFunction: completeCalls(""),
	}
	wait := cmd.Flags().BoolP("wait", "w", false, "wait until the call is done, or a dead letter")
	return defineCalls(cmd, func(s *session, base string, args []string) error {
		path := base + "/" + url.PathEscape(args[0])
		var c async.StoredCall
		answer, err := s.call(s.ctx, "GET", path, nil, &c)
		for pause := firstPoll; *wait && isUnfinished(c); pause = min(2*pause, longestPoll) {
			if err != nil && !exitsWith(err, exitUnavailable) { // once the call has been found, an outage is waited out
				break
			}
			if !lifecycle.Sleep(s.ctx, pause) {
				return s.ctx.Err()
			}
			var next async.StoredCall
			if answer, err = s.call(s.ctx, "GET", path, nil, &next); err == nil {
				c = next
			}
		}
		switch {
		case err != nil:
			return err
		case s.json:
			err = s.result(answer, nil)
		case c.State == async.Done:
			err = s.printResult(path)
		}
		return cmp.Or(err, outcomeOf(c))
	})
}

// printResult writes the function's answer as it is. To a terminal it writes only text.
func (s *session) printResult(path string) error {
	request, err := s.request(s.ctx, "GET", path+"/result", nil)
	if err != nil {
		return err
	}
	response, err := s.send(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.Header.Get("Content-Disposition") == "" { // only the function's own answer has this header
		return s.refusalIn(response)
	}
	body, err := io.ReadAll(response.Body)
	_, tty := terminal(s.out)
	switch {
	case err != nil:
		return fail(exitUnavailable, "the result broke off (%v); try again", err)
	case !tty:
		_, err = s.out.Write(body)
	case utf8.Valid(body):
		s.print("%s", strings.TrimSuffix(string(body), "\n"))
	default:
		s.note("The answer is %s of binary data; send it to a file with >.", sizeOf(int64(len(body))))
	}
	return err
}

func isUnfinished(c async.StoredCall) bool {
	return c.State == async.Waiting || c.State == async.Running
}

// outcomeOf returns the error, with its exit code, for a call that has no whole and successful result.
func outcomeOf(c async.StoredCall) error {
	switch {
	case isUnfinished(c):
		return fail(exitUnavailable, "the call is still %s; ask again, or add --wait", c.State)
	case c.State == async.Dead:
		return fail(exitFunction, "the call is a dead letter, which tenon calls replay %s tries again: %s",
			c.ID, c.Error)
	case c.Result == nil || c.State != async.Done:
		return fail(exitNotFound, "the call is %s, and has no result", c.State)
	case c.Result.Truncated:
		return fail(exitFunction, "the answer was cut at %s, which is all that the plan stores", sizeOf(c.Result.Size))
	case c.Result.Status >= http.StatusBadRequest:
		return fail(exitFunction, "the function answered %s; tenon logs %s shows what it printed",
			statusLine(c.Result.Status), c.Function)
	}
	return nil
}

// changeCallsCommand returns the command replay or discard.
func changeCallsCommand(verb string) *cobra.Command {
	cmd := &cobra.Command{
		Use: verb + " {ID... | --all}", Short: "Have dead letters tried again",
		ValidArgsFunction: completeCalls("?state=dead"),
		Example:           "  tenon calls " + verb + " --all --function report",
	}
	all := cmd.Flags().Bool("all", false, "all dead letters")
	function := cmd.Flags().String("function", "", "with --all: only this function's")
	method, suffix, done := "POST", "/replay", "Replayed"
	yes := new(true) // a replay needs no confirmation
	if verb == "discard" {
		method, suffix, done = "DELETE", "", "Discarded"
		cmd.Short = "Give up dead letters, or calls that wait"
		yes = cmd.Flags().BoolP("yes", "y", false, "with --all: do not ask, as when the input is no terminal")
	}
	return defineCalls(cmd, func(s *session, base string, ids []string) error {
		if *all == (len(ids) > 0) || !*all && *function != "" {
			return fail(cli.ExitUsage, "name some calls, or else say --all, with or without --function")
		}
		for _, id := range ids {
			answer, err := s.call(s.ctx, method, base+"/"+url.PathEscape(id)+suffix, nil, &async.StoredCall{})
			if err == nil {
				err = s.result(answer, func() { s.print("%s %s.", done, id) })
			}
			if err != nil {
				return err
			}
		}
		if !*all {
			return nil
		}
		if err := s.confirm(*yes, "Discard all these dead letters, for good?"); err != nil {
			return err
		}
		var count async.CallCount
		query := url.Values{"function": {*function}}
		answer, err := s.call(s.ctx, "POST", base+"/"+verb+"?"+query.Encode(), nil, &count)
		if err == nil {
			err = s.result(answer, func() { s.print("Dead letters %s: %d.", strings.ToLower(done), count.Count) })
		}
		if err == nil && count.Remaining > 0 {
			return fail(exitUnavailable, "there was no time for %d more; run this again", count.Remaining)
		}
		return err
	})
}
