package console

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/output"
	"github.com/tenon-faas/tenon/internal/base/timeparse"
	"github.com/tenon-faas/tenon/internal/record/logs"
)

const (
	// followTimeout ends a stream, so that the client reconnects and its token is checked again.
	followTimeout = 5 * time.Minute
	// heartbeatPeriod is the longest that a stream is silent.
	heartbeatPeriod = 15 * time.Second
	// sendTimeout ends a stream whose client does not read.
	sendTimeout = 30 * time.Second
	eventsType  = "text/event-stream"
	// lineMemory is about what reading takes for each line that is asked for.
	lineMemory = 1 << 10
	// sendSize is about how much of a stream is encoded at a time.
	sendSize = 16 << 10
)

// Lines is the answer to GET /functions/{name}/logs: what a function has printed, the oldest line first.
type Lines struct {
	Lines []logs.Line `json:"lines"`
}

func (s *Server) addLogs() {
	op := operation{
		id: "getLogs", method: http.MethodGet, path: functionPath + "/logs", needs: needRead,
		summary: "Get what a function has printed",
		params: []*huma.Param{
			param("query", "limit", "integer",
				"How many lines: the newest, or with after the next ones. 1,000 by default, and 10,000 at most"),
			param("query", "after", "string", "A line's cursor"),
			param("query", "since", "string", "A time in RFC 3339, a date, or a time ago such as 10m or 7d"),
			param("query", "request_id", "string", "Only the lines of the call with this X-Fission-Request-ID"),
			param("query", "follow", "boolean",
				"Send those and new lines as server-sent events. The stream ends after five minutes; "+
					"Last-Event-ID resumes it"),
		},
	}
	s.describe(op, nil, map[string]any{jsonType: &Lines{}, eventsType: &logs.Line{}})
	s.mount(op.method, op.path, s.serve(op, s.logs))
}

func (s *Server) logs(r *request) error {
	r.startWorkTimeout()
	q, err := s.logQuery(r)
	if err != nil {
		return err
	}
	if err := r.reserveAfresh(min(listMemory+int64(q.Limit)*lineMemory, tenantMemory)); err != nil {
		return err
	}
	lines, err := s.Logs.Read(r.ctx, q)
	if err != nil {
		return err
	}
	lines = slices.Clone(lines) // the original array also holds the lines that were skipped
	follow, _ := strconv.ParseBool(r.URL.Query().Get("follow"))
	if !follow && r.Header.Get("Accept") != eventsType {
		return r.answer(Lines{lines})
	}
	if len(lines) > 0 {
		q.After = lines[len(lines)-1].Cursor
	}
	if err := r.reserveWithin(linesAnswer(lines).size(), 0); err != nil {
		return err
	}
	s.follow(r, q, lines)
	return nil
}

func (s *Server) logQuery(r *request) (logs.Query, error) {
	fn, err := s.Functions.Find(r.ctx, r.tenant, r.name())
	if err != nil {
		return logs.Query{}, err
	}
	values := r.URL.Query()
	q := logs.Query{Tenant: r.tenant.UID, Function: fn.UID}
	q.After = cmp.Or(r.Header.Get("Last-Event-ID"), values.Get("after"))
	q.Limit, err = strconv.Atoi(cmp.Or(values.Get("limit"), strconv.Itoa(logs.DefaultLimit)))
	if err != nil || q.Limit < 1 || q.Limit > logs.MaxLimit {
		return q, apierror.Invalid("limit must be a number from 1 to %d; for more lines, ask again with after",
			logs.MaxLimit)
	}
	q.RequestID = values.Get("request_id")
	if q.RequestID != "" && !output.ValidRequestID(q.RequestID) {
		return q, apierror.Invalid("request_id is %.80q; give a call's X-Fission-Request-ID, "+
			"which has 1 to %d printable ASCII characters and no space", q.RequestID, output.MaxRequestID)
	}
	if since := values.Get("since"); since != "" {
		var ok bool
		q.Since, ok = timeparse.Parse(since, time.Now())
		if !ok {
			return q, apierror.Invalid("since is %.80q; %s", since, timeparse.Forms)
		}
	}
	if keep := s.Functions.Plans.Of(r.tenant).LogRetention; keep > 0 && time.Since(q.Since) > keep {
		q.Since = time.Now().Add(-keep) // older lines may not have been purged yet
	}
	return q, nil
}

// follow sends the first lines and then new ones as server-sent events. It reports a failure in an event named error,
// since the status has already been sent.
func (s *Server) follow(r *request, q logs.Query, first []logs.Line) {
	ctx, cancel := context.WithTimeout(r.Context(), followTimeout)
	defer cancel()
	defer context.AfterFunc(s.closing, cancel)()
	r.w.Header().Set("Content-Type", eventsType)
	r.w.Header().Set("Cache-Control", "no-store")
	r.w.Header().Set("X-Accel-Buffering", "no")
	stream := &eventStream{w: r.w}
	var background sync.WaitGroup
	defer background.Wait()
	background.Go(func() {
		for stream.send([]byte(":\n\n")) == nil {
			select {
			case <-time.After(heartbeatPeriod):
			case <-ctx.Done():
				return
			}
		}
	})
	if r.session.Key == "" { // unlike other requests, a stream also ends when a person's token expires
		background.Go(func() {
			if err := s.Accounts.AwaitRevocation(ctx, r.session); err != nil {
				r.cancel(err)
			}
		})
	}
	// A stream reserves memory only while it sends lines. If there is none, the stream ends and the client resumes.
	deliver := func(lines []logs.Line) error {
		if err := r.reserveWithin(linesAnswer(lines).size(), 0); err != nil {
			return err
		}
		if err := stream.sendLines(lines); err != nil {
			return err
		}
		return r.reserve(0)
	}
	err := deliver(first)
	if err == nil {
		err = s.Logs.Follow(ctx, q, deliver)
	}
	failure := cancelledFor(r.Request)
	if failure == nil && err != nil && ctx.Err() == nil {
		failure = refusalFor(err)
	}
	if failure != nil {
		data, _ := json.Marshal(failure)
		_ = stream.send(fmt.Appendf(nil, "event: error\ndata: %s\n\n", data))
	}
	cancel()
}

// eventStream writes server-sent events.
type eventStream struct {
	// mu guards w, which both the lines and the heartbeat are written to.
	mu sync.Mutex
	w  http.ResponseWriter
}

func (e *eventStream) sendLines(lines []logs.Line) error {
	var text bytes.Buffer
	for _, line := range lines {
		data, _ := json.Marshal(line)
		fmt.Fprintf(&text, "id: %s\ndata: %s\n\n", line.Cursor, data)
		if text.Len() < sendSize {
			continue
		}
		if err := e.send(text.Bytes()); err != nil {
			return err
		}
		text.Reset()
	}
	return e.send(text.Bytes())
}

func (e *eventStream) send(text []byte) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	control := http.NewResponseController(e.w)
	_ = control.SetWriteDeadline(time.Now().Add(sendTimeout))
	if _, err := e.w.Write(text); err != nil {
		return err
	}
	return control.Flush()
}
