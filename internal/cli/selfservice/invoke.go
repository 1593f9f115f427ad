package selfservice

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/net/http/httpguts"

	"github.com/tenon-faas/tenon/internal/call/async"
	"github.com/tenon-faas/tenon/internal/cli"
	"github.com/tenon-faas/tenon/internal/console/api"
)

// invocation holds the flags of tenon invoke.
type invocation struct {
	method, data string
	headers      []string
	include      bool
	stage        string
	revision     uint
	// These are for a call that is stored.
	async bool
	key   string
	tries uint
}

func invokeCommand() *cobra.Command {
	i := &invocation{}
	cmd := &cobra.Command{
		Use: "invoke NAME [PATH]", Short: "Call a function, and print its answer",
		Args: cobra.RangeArgs(1, 2), ValidArgsFunction: completeFunctions(),
		Example: "  tenon invoke hello '/?name=Ada'\n" +
			"  tenon invoke resize -d @photo.png -H 'Content-Type: image/png' >small.png\n" +
			"  tenon calls result --wait $(tenon invoke report --async)",
	}
	cmd.Flags().StringVarP(&i.data, "data", "d", "", "the body; @FILE reads a file, and @- standard input")
	cmd.Flags().StringVarP(&i.method, "method", "X", "", "the method (default GET, or POST with --data)")
	cmd.Flags().StringArrayVarP(&i.headers, "header", "H", nil, "a header, as 'Name: value'")
	cmd.Flags().BoolVarP(&i.include, "include", "i", false, "show the status, time and headers too")
	cmd.Flags().StringVar(&i.stage, "stage", "", "the stage to call (default: production)")
	cmd.Flags().UintVar(&i.revision, "revision", 0, "the revision to call, whatever stage has it")
	cmd.Flags().BoolVar(&i.async, "async", false, "have the call stored and retried, and print its id")
	cmd.Flags().StringVar(&i.key, "idempotency-key", "",
		"with --async: a call that is sent again under this key is stored once")
	cmd.Flags().UintVar(&i.tries, "tries", 0, "with --async: try at most so often (default: as the plan says)")
	return define(cmd, func(s *session, args []string) (err error) {
		if i.stage != "" && i.revision != 0 {
			return fail(cli.ExitUsage, "give either --stage or --revision")
		}
		if cmd.Flags().Changed("revision") && i.revision == 0 {
			return fail(cli.ExitUsage, "--revision is 0; write a number that tenon revisions %s lists", args[0])
		}
		if i.stage, err = stageFlag(cmd, i.stage); err != nil {
			return err
		}
		return i.run(s, args)
	})
}

func (i *invocation) run(s *session, args []string) error {
	request, err := i.request(s, args[0], argOr(args, 1, ""))
	if err != nil {
		return err
	}
	if i.async || async.Asked(request.Header) {
		return i.store(s, request)
	}
	if i.key != "" || i.tries != 0 {
		return fail(cli.ExitUsage, "--idempotency-key and --tries are for a stored call; add --async")
	}
	var got api.Invoked
	answer, err := s.do(request, &got)
	if exitsWith(err, exitFunction) {
		return fail(exitFunction, "%v%s", err, traceHint(args[0], refusalOf(err).RequestID))
	}
	if err != nil {
		return err
	}
	if err := s.result(answer, func() { i.show(s, got) }); err != nil {
		return err
	}
	switch {
	case got.Truncated:
		return fail(exitFunction, "the answer was cut at 8 MiB; get all of it from %s/fn/ and the function's route",
			s.url)
	case got.Status >= http.StatusBadRequest:
		return fail(exitFunction, "the function answered %d %s%s",
			got.Status, http.StatusText(got.Status), traceHint(args[0], got.RequestID))
	}
	return nil
}

// traceHint ends the message about a call that has failed.
func traceHint(function, id string) string {
	if id == "" {
		return ""
	}
	return fmt.Sprintf("\nThe request's id is %s; tenon logs %s --request %[1]s shows what it printed", id, function)
}

// store sends the request as a stored call, and prints its id.
func (i *invocation) store(s *session, request *http.Request) error {
	preference := async.Preference
	if i.tries != 0 {
		preference += fmt.Sprintf("; tries=%d", i.tries)
	}
	request.Header.Add(async.PreferHeader, preference)
	if i.key != "" {
		request.Header.Set(async.KeyHeader, i.key)
	}
	var stored async.StoredCall
	answer, err := s.do(request, &stored)
	if err != nil {
		return err
	}
	if stored.ID == "" {
		return fail(exitRefused,
			"the console at %s is too old to store calls, and has run this one; have the operator upgrade it", s.url)
	}
	return s.result(answer, func() {
		s.note("The call is stored; tenon calls result --wait %s prints its answer.", stored.ID)
		s.print("%s", stored.ID)
	})
}

// body returns what --data gives: a text, a file or the standard input.
func (i *invocation) body(stdin io.Reader) ([]byte, error) {
	if i.data == "@-" {
		return io.ReadAll(stdin)
	}
	if file, ok := strings.CutPrefix(i.data, "@"); ok {
		return os.ReadFile(file)
	}
	return []byte(i.data), nil
}

func (i *invocation) request(s *session, name, path string) (*http.Request, error) {
	body, err := i.body(s.in)
	if err != nil {
		return nil, err
	}
	request, err := s.request(s.ctx, "POST", functionPath(name)+"/invoke", bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	for _, text := range i.headers {
		name, value, ok := strings.Cut(text, ":")
		if !ok || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, fail(cli.ExitUsage, "--header is %q; write it as 'Name: value'", text)
		}
		request.Header.Add(name, strings.TrimSpace(value))
	}
	method := "GET"
	if i.data != "" {
		method = "POST"
		kind := http.DetectContentType(body)
		if json.Valid(body) {
			kind = "application/json"
		}
		request.Header.Set("Content-Type", cmp.Or(request.Header.Get("Content-Type"), kind))
	}
	if i.stage != "" {
		request.Header.Set(api.StageHeader, i.stage)
	}
	if i.revision != 0 {
		request.Header.Set(api.RevisionHeader, strconv.FormatUint(uint64(i.revision), 10))
	}
	request.Header.Set(api.MethodHeader, cmp.Or(i.method, method))
	request.Header.Set(api.PathHeader, strings.ReplaceAll(path, " ", "%20"))
	return request, nil
}

// show writes the function's answer as it is. To a terminal it writes only text.
func (i *invocation) show(s *session, got api.Invoked) {
	if i.include {
		s.note("%d %s, in %d ms", got.Status, http.StatusText(got.Status), got.LatencyMS)
		for _, name := range slices.Sorted(maps.Keys(got.Headers)) {
			s.note("%s: %s", name, strings.Join(got.Headers[name], ", "))
		}
	}
	_, tty := terminal(s.out)
	switch {
	case tty && got.ResponseBase64 != nil:
		s.note("The answer is %s of binary data; send it to a file with >.", sizeOf(int64(len(got.ResponseBase64))))
	case tty:
		s.print("%s", strings.TrimSuffix(got.ResponseRaw, "\n"))
	default:
		_, _ = io.WriteString(s.out, cmp.Or(string(got.ResponseBase64), got.ResponseRaw))
	}
}
