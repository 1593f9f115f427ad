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
func (dr *driver) call(ctx, running context.Context) {
	slots := map[string]chan struct{}{}
	for lifecycle.Sleep(running, callPause) {
		id, functions := dr.current()
		c := history.Call{
			To:     history.Function{Tenant: id, Name: functions[dr.calls.IntN(len(functions))]},
			Method: []string{http.MethodGet, http.MethodPost}[dr.calls.IntN(2)],
			Via:    history.Router,
			Steady: dr.steady,
		}
		hold := time.Duration(dr.calls.Int64N(int64(maxHold)))
		viaConsole := dr.calls.IntN(3) == 0 && dr.api.via() == history.Console
		if slots[c.To.Name] == nil {
			slots[c.To.Name] = make(chan struct{}, callsAtOnce)
		}
		taken := slots[c.To.Name]
		if id == "" || len(taken) == callsAtOnce {
			continue
		}
		taken <- struct{}{}
		dr.w.busy.Go(func() {
			if viaConsole && dr.signedUp.TryRLock() {
				defer dr.signedUp.RUnlock()
				c.Via = history.Console
			}
			dr.callOnce(ctx, c, dr.w.target.Router, hold)
			<-taken
		})
	}
}

// callOnce fills in the rest of c, and records it.
func (dr *driver) callOnce(ctx context.Context, c history.Call, router string, hold time.Duration) history.Call {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	c.ID = fmt.Sprint("call-", dr.w.calls.Add(1))
	base := router
	headers := []string{"Host", dr.api.namespace() + ".localhost"}
	if console, ok := dr.api.(*consoleAPI); ok && c.Via == history.Console {
		base = dr.w.target.Console + "/fn"
		headers = []string{"X-Auth-Token", console.token}
	} else if ok {
		base, headers = router+console.prefix(), nil
	}
	began := dr.w.Now()
	url := fmt.Sprintf("%s/%s?call=%s&hold=%d", base, c.To.Name, c.ID, hold.Milliseconds())
	a := dr.w.send(ctx, c.Method, url, nil, headers...)
	c.Span = dr.w.Since(began)
	c.Status = a.status
	if a.status == http.StatusOK {
		c.From = &history.Stamp{}
		_ = json.Unmarshal(a.body, c.From) // a body that is no stamp leaves it empty, which check.OwnCode rejects
	} else {
		c.Text = fmt.Sprintf("%.300s", a.body)
	}
	dr.w.Write(func(h *history.History) { h.Calls = append(h.Calls, c) })
	return c
}

// callAt calls a function at one router.
func (dr *driver) callAt(ctx context.Context, router, name string) history.Call {
	id, _ := dr.current()
	c := history.Call{To: history.Function{Tenant: id, Name: name}, Method: http.MethodPost, Via: history.Router}
	return dr.callOnce(ctx, c, router, 0)
}
