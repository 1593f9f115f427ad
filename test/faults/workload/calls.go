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
	// callsAtOnce bounds the concurrent calls to one function, which pile up while it cannot start.
	callsAtOnce = 4
	callTimeout = 30 * time.Second
)

// call keeps calling the tenant's functions, whether they exist or not, until running ends.
func (wk *worker) call(ctx, running context.Context) {
	slots := map[string]chan struct{}{}
	for lifecycle.Sleep(running, callPause) {
		id, functions := wk.current()
		c := history.Call{
			To:     history.Function{Tenant: id, Name: functions[wk.calls.IntN(len(functions))]},
			Method: []string{http.MethodGet, http.MethodPost}[wk.calls.IntN(2)],
			Via:    history.Router,
			Steady: wk.steady,
		}
		hold := time.Duration(wk.calls.Int64N(int64(maxHold)))
		viaConsole := wk.calls.IntN(3) == 0 && wk.api.via() == history.Console
		if slots[c.To.Name] == nil {
			slots[c.To.Name] = make(chan struct{}, callsAtOnce)
		}
		taken := slots[c.To.Name]
		if id == "" || len(taken) == callsAtOnce {
			continue
		}
		taken <- struct{}{}
		wk.w.busy.Go(func() {
			if viaConsole && wk.signedUp.TryRLock() {
				defer wk.signedUp.RUnlock()
				c.Via = history.Console
			}
			wk.callOnce(ctx, c, wk.w.target.Router, hold)
			<-taken
		})
	}
}

// callOnce fills in the rest of c, and records it.
func (wk *worker) callOnce(ctx context.Context, c history.Call, router string, hold time.Duration) history.Call {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	c.ID = fmt.Sprint("call-", wk.w.calls.Add(1))
	base := router
	headers := []string{"Host", wk.api.namespace() + ".localhost"}
	if console, ok := wk.api.(*consoleAPI); ok && c.Via == history.Console {
		base = wk.w.target.Console + "/fn"
		headers = []string{"X-Auth-Token", console.token}
	} else if ok {
		base, headers = router+console.prefix(), nil
	}
	began := wk.w.Now()
	url := fmt.Sprintf("%s/%s?call=%s&hold=%d", base, c.To.Name, c.ID, hold.Milliseconds())
	a := wk.w.send(ctx, c.Method, url, nil, headers...)
	c.Span = wk.w.Since(began)
	c.Status = a.status
	if a.status == http.StatusOK {
		c.From = &history.Stamp{}
		_ = json.Unmarshal(a.body, c.From) // a body that is no stamp leaves it empty, which check.OwnCode rejects
	} else {
		c.Text = fmt.Sprintf("%.300s", a.body)
	}
	wk.w.Write(func(h *history.History) { h.Calls = append(h.Calls, c) })
	return c
}

// callAt calls a function at one router.
func (wk *worker) callAt(ctx context.Context, router, name string) history.Call {
	id, _ := wk.current()
	c := history.Call{To: history.Function{Tenant: id, Name: name}, Method: http.MethodPost, Via: history.Router}
	return wk.callOnce(ctx, c, router, 0)
}
