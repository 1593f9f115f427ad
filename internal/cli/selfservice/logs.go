package selfservice

import (
	"bufio"
	"encoding/json"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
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
	return define(cmd, func(s *session, args []string) error {
		path := functionPath(args[0]) + "/logs?"
		query := url.Values{"limit": {strconv.Itoa(*limit)}, "since": {*since}}
		if *follow {
			return s.follow(path, query)
		}
		var got struct{ Lines []logs.Line }
		if _, err := s.call(s.ctx, "GET", path+query.Encode(), nil, &got); err != nil {
			return err
		}
		for _, line := range got.Lines {
			s.printLine(line)
		}
		if len(got.Lines) == 0 && !s.json {
			s.note("%s has printed nothing yet.", args[0])
		}
		return nil
	})
}

// printLine prints a line of the log. As JSON, each is one object on a line of its own.
func (s *session) printLine(line logs.Line) {
	if s.json {
		_ = json.NewEncoder(s.out).Encode(line)
	} else {
		s.print("%s %-6s %s", line.Time.Local().Format("2006-01-02 15:04:05.000"), line.Stream, line.Text)
	}
}

// follow prints lines until it is interrupted. The console ends each stream after a while, and follow then opens the
// next one after the last line that it has printed.
func (s *session) follow(path string, query url.Values) error {
	query.Set("follow", "true")
	// connected is set once a stream has opened, and warned while the user knows of the present outage.
	var connected, warned bool
	for {
		opened, err := s.stream(path, query)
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
func (s *session) stream(path string, query url.Values) (opened bool, err error) {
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
		s.printLine(event.Line)
		query.Set("after", event.Cursor)
	}
	return true, nil
}
