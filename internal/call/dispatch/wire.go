// Package dispatch joins routers to an executor in another process.
//
// Each router keeps one connection to the leading controller. The [Hub] there
// sends it every function's instances as they change, and the router's
// [Dispatcher] sends back what its calls need. A warm call uses what the router
// last heard, so it goes on while the connection is down. The agents keep the
// count of calls in each instance. Routers hear of each other only what their
// tenants have used of their plans' limits, which the hub passes on.
package dispatch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/call/lease"
)

// Protocol is the name in ALPN. Two releases meet during an upgrade, so the messages can only gain fields.
const Protocol = "tenon-dispatch/1"

const (
	// beat is the longest time between two messages, and the time between two reports of a busy function.
	beat = time.Second
	// silence ends a connection.
	silence = 10 * time.Second
)

// news is one line of JSON from the hub. The first of a connection has every view and claim.
type news struct {
	Views    []lease.View `json:",omitempty"`
	Endings  []ending     `json:",omitempty"`
	Refusals []refusal    `json:",omitempty"`
	Claims   []claim      `json:",omitempty"`
	Uses     []Use        `json:",omitempty"`
}

// report is one line of JSON from a router.
type report struct {
	Demands []lease.Demand `json:",omitempty"`
	Uses    []Use          `json:",omitempty"`
}

type ending struct {
	Function types.UID
	Instance string
	Why      *lease.Error
}

// refusal ends the waiting calls up to Last. With no reason there is no such function.
type refusal struct {
	Function types.UID
	Last     uint64
	Tenant   string       `json:",omitempty"`
	Quota    string       `json:",omitempty"`
	Why      *lease.Error `json:",omitempty"`
}

func refusalOf(d lease.Demand, why error) refusal {
	r := refusal{Function: d.Function, Last: d.Last}
	if errors.Is(why, lease.ErrTenant) {
		r.Tenant = why.Error()
	}
	if r.Why, _ = errors.AsType[*lease.Error](why); errors.Is(why, lease.ErrQuota) {
		r.Quota, r.Why = why.Error(), &lease.Error{Public: why.Error()} // Why is for a router that knows no Quota
	}
	return r
}

func (r refusal) err() error {
	switch {
	case r.Tenant != "":
		return fmt.Errorf("%w%s", lease.ErrTenant, strings.TrimPrefix(r.Tenant, lease.ErrTenant.Error()))
	case r.Quota != "":
		return quotaError(r.Quota)
	case r.Why != nil:
		return r.Why
	}
	return lease.ErrNotFound
}

func quotaError(text string) error {
	return fmt.Errorf("%w%s", lease.ErrQuota, strings.TrimPrefix(text, lease.ErrQuota.Error()))
}

// bell wakes a sender. Rings that come together count as one.
type bell chan struct{}

func newBell() bell { return make(bell, 1) }

func (b bell) ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// converse sends what next returns, at once, on each ring and on each beat, and
// gives take each message that comes. It returns when the connection has ended.
func converse[In, Out any](ctx context.Context, conn net.Conn, wake bell, next func(onBeat bool) Out, take func(In)) error {
	ctx, end := context.WithCancelCause(ctx)
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	read := make(chan struct{})
	go func() {
		defer close(read)
		for in := json.NewDecoder(conn); ; {
			var message In
			_ = conn.SetReadDeadline(time.Now().Add(silence))
			if err := in.Decode(&message); err != nil {
				end(err)
				return
			}
			take(message)
		}
	}()
	beats := time.NewTicker(beat)
	defer beats.Stop()
	for out, onBeat := json.NewEncoder(conn), true; ctx.Err() == nil; {
		_ = conn.SetWriteDeadline(time.Now().Add(silence))
		if err := out.Encode(next(onBeat)); err != nil {
			end(err)
		}
		select {
		case <-wake:
			onBeat = false
		case <-beats.C:
			onBeat = true
		case <-ctx.Done():
		}
	}
	_ = conn.Close()
	<-read
	return context.Cause(ctx)
}
