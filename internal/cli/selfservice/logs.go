package selfservice

import (
	"bufio"
	"cmp"
	"encoding/json"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/cli"
	"github.com/tenon-faas/tenon/internal/record/logs"
)

const maxEvent = 1 << 20

func logsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "logs NAME", Short: "Print what a function has printed",
		Args: cobra.ExactArgs(1), ValidArgsFunction: completeFunctions(),
	}
	follow := cmd.Flags().BoolP("follow", "f", false, "go on, and print new lines")
	limit := cmd.Flags().IntP("lines", "n", 200, "how many of the newest lines")
	since := cmd.Flags().String("since", "", "leave out what is older, such as 10m, 2d or 2026-03-01")
	request := cmd.Flags().String("request", "", "print only the lines of the call with this id, and all of them")
	ids := cmd.Flags().Bool("ids", false, "print the id of each line's call before its text")
	return define(cmd, func(s *session, args []string) error {
		path := functionPath(args[0]) + "/logs?"
		query := url.Values{"limit": {strconv.Itoa(*limit)}, "since": {*since}}
		if cmd.Flags().Changed("request") {
			if *request == "" {
				return fail(cli.ExitUsage, "--request is empty; give the X-Fission-Request-ID of a call's answer")
			}
			query.Set("request_id", *request)
			if !cmd.Flags().Changed("lines") {
				query.Set("limit", strconv.Itoa(logs.MaxLimit))
			}
		}
		printLine := func(line logs.Line) { s.printLine(line, *ids) }
		if *follow {
			return s.follow(path, query, printLine)
		}
		var got struct{ Lines []logs.Line }
		if _, err := s.call(s.ctx, "GET", path+query.Encode(), nil, &got); err != nil {
			return err
		}
		for _, line := range got.Lines {
			printLine(line)
		}
		switch {
		case len(got.Lines) > 0 || s.json:
		case *request != "":
			s.note("The log of %s has no line of the call %s.", args[0], *request)
		default:
			s.note("%s has printed nothing yet.", args[0])
		}
		return nil
	})
}

// printLine prints a line of the log. As JSON, each is one object on a line of its own.
func (s *session) printLine(line logs.Line, withID bool) {
	if s.json {
		_ = json.NewEncoder(s.out).Encode(line)
		return
	}
	text := line.Text
	if withID {
		text = cmp.Or(line.RequestID, "-") + " " + text
	}
	s.print("%s %-6s %s", line.Time.Local().Format("2006-01-02 15:04:05.000"), line.Stream, text)
}

// follow prints lines until it is interrupted. The console ends each stream after a while, and follow then opens the
// next one after the last line that it has printed.
func (s *session) follow(path string, query url.Values, printLine func(logs.Line)) error {
	query.Set("follow", "true")
	// connected is set once a stream has opened, and warned while the user knows of the present outage.
	var connected, warned bool
	for {
		opened, err := s.stream(path, query, printLine)
		if opened {
			connected = true
			warned = false
		}
		switch {
		case s.ctx.Err() != nil:
			return nil
		case err != nil && (!connected || !exitsWith(err, exitUnavailable)):
			return err
		case err != nil && !warned:
			s.note("tenon: %v; trying again", err)
			warned = true
		}
		if !lifecycle.Sleep(s.ctx, time.Second) {
			return nil
		}
	}
}

// stream prints one stream's lines, and leaves the last one's cursor in query.
func (s *session) stream(path string, query url.Values, printLine func(logs.Line)) (opened bool, err error) {
	request, err := s.request(s.ctx, "GET", path+query.Encode(), nil)
	if err != nil {
		return false, err
	}
	body, err := s.open(request)
	if err != nil {
		return false, err
	}
	defer body.Close()
	events := bufio.NewScanner(body)
	events.Buffer(nil, maxEvent)
	for events.Scan() {
		var event struct {
			logs.Line
			Error string `json:"error"`
		}
		data, ok := strings.CutPrefix(events.Text(), "data: ")
		if !ok || json.Unmarshal([]byte(data), &event) != nil {
			continue
		}
		if event.Error != "" {
			return true, fail(exitUnavailable, "%s", event.Error)
		}
		printLine(event.Line)
		query.Set("after", event.Cursor)
	}
	return true, nil
}
