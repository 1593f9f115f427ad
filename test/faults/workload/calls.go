package workload

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/test/faults/history"
)

const (
	callPause = 100 * time.Millisecond
	// maxHold is how long a function may be told to take, so that a fault finds calls running.
	maxHold = 150 * time.Millisecond
	// callsAtOnce bounds those to one function, which pile up while it cannot start.
	callsAtOnce = 4
	callTimeout = 30 * time.Second
)

// call keeps the tenant's functions busy, whether they exist or not, until going ends.
func (s *seat) call(ctx, going context.Context) {
	places := map[string]chan struct{}{}
	for lifecycle.Sleep(going, callPause) {
		id, functions := s.current()
		c := history.Call{
			To:     history.Function{Tenant: id, Name: functions[s.calls.IntN(len(functions))]},
			Method: []string{http.MethodGet, http.MethodPost}[s.calls.IntN(2)], Way: history.Router, Steady: s == s.w.steady,
		}
		hold, viaConsole := time.Duration(s.calls.Int64N(int64(maxHold))), s.calls.IntN(3) == 0 && s.api.way() == history.Console
		if places[c.To.Name] == nil {
			places[c.To.Name] = make(chan struct{}, callsAtOnce)
		}
		taken := places[c.To.Name]
		if id == "" || len(taken) == callsAtOnce {
			continue
		}
		taken <- struct{}{}
		s.w.busy.Go(func() {
			if viaConsole && s.signedUp.TryRLock() {
				defer s.signedUp.RUnlock()
				c.Way = history.Console
			}
			s.callOnce(ctx, c, s.w.target.Router, hold)
			<-taken
		})
	}
}

// callOnce fills in the rest of c, and records it.
func (s *seat) callOnce(ctx context.Context, c history.Call, router string, hold time.Duration) history.Call {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	c.ID = fmt.Sprint("call-", s.w.calls.Add(1))
	base, headers := router, []string{"Host", s.api.namespace() + ".localhost"}
	if console, ok := s.api.(*consoleAPI); ok && c.Way == history.Console {
		base, headers = s.w.target.Console+"/fn", []string{"X-Auth-Token", console.token}
	} else if ok {
		base, headers = router+console.prefix(), nil
	}
	began := s.w.Now()
	a := s.w.send(ctx, c.Method, fmt.Sprintf("%s/%s?call=%s&hold=%d", base, c.To.Name, c.ID, hold.Milliseconds()), nil, headers...)
	if c.Span, c.Status = s.w.Since(began), a.status; a.status == http.StatusOK {
		c.From = &history.Stamp{}
		_ = json.Unmarshal(a.body, c.From) // what is no stamp is nobody's code
	} else {
		c.Text = fmt.Sprintf("%.300s", a.body)
	}
	s.w.Write(func(h *history.History) { h.Calls = append(h.Calls, c) })
	return c
}

// callAt calls a function at one router.
func (s *seat) callAt(ctx context.Context, router, name string) history.Call {
	id, _ := s.current()
	return s.callOnce(ctx, history.Call{To: history.Function{Tenant: id, Name: name}, Method: http.MethodPost, Way: history.Router}, router, 0)
}
