// Package dispatch connects routers to an executor that runs in another process.
//
// Each router keeps one connection to the leading controller. The controller's [Hub] sends the router every
// function's instances as they change, and the router's [Dispatcher] sends back the demand of its calls. A warm call
// uses the instances that the router last received, so warm calls go on while the connection is down. Routers do not
// coordinate their calls: the agent in each instance counts them, and refuses those over the limit. All that routers
// learn of each other is how much of their plans' limits the tenants have used, which the hub relays.
//
// A function, here, is one key of package versions: a Function as it is written, or one of its versions. The messages
// name it by the key's ID.
//
// # Lock order
//
// In a router, Dispatcher.mu is taken before function.mu. Dispatcher.useMu and podOwners.mu are held alone.
//
// In the controller, session.mu is taken before the executor's locks, and those before Hub.mu. So the hub must never
// call the executor while it holds Hub.mu.
package dispatch

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/call/lease"
)

// Protocol is the protocol's name in ALPN. Two releases meet during an upgrade, so the messages can only gain fields,
// and the encoded name of a field must not change.
const Protocol = "tenon-dispatch/1"

const (
	// heartbeat is the longest time between two messages, and the time between two reports of a busy function.
	heartbeat = time.Second
	// ioTimeout closes a connection on which no message has arrived, or none could be written, for that long.
	ioTimeout = 10 * time.Second
)

// update is one line of JSON from the hub to a router. The first update of a connection is a snapshot: it has every
// view and every pod owner.
type update struct {
	Views    []lease.View `json:",omitempty"`
	Exits    []exit       `json:"Endings,omitempty"`
	Refusals []refusal    `json:",omitempty"`
	Owners   []podOwner   `json:"Claims,omitempty"`
	Uses     []Use        `json:",omitempty"`
}

// report is one line of JSON from a router to the hub.
type report struct {
	Demands []lease.Demand `json:",omitempty"`
	Uses    []Use          `json:",omitempty"`
}

// exit says why an instance broke off its calls.
type exit struct {
	Function types.UID
	Instance string
	Why      *lease.Error
}

// refusal fails a function's waiting calls, up to the one with the number Last. Tenant and Quota hold the text of a
// [lease.ErrTenant] or [lease.ErrQuota]. A refusal with no reason at all means [lease.ErrNotFound].
type refusal struct {
	Function types.UID
	Last     uint64
	Tenant   string       `json:",omitempty"`
	Quota    string       `json:",omitempty"`
	Why      *lease.Error `json:",omitempty"`
}

func refusalOf(d lease.Demand, why error) refusal {
	r := refusal{Function: d.Function, Last: d.Last}
	r.Why, _ = errors.AsType[*lease.Error](why)
	if errors.Is(why, lease.ErrTenant) {
		r.Tenant = why.Error()
	}
	if errors.Is(why, lease.ErrQuota) {
		r.Quota = why.Error()
		r.Why = &lease.Error{Public: why.Error()} // for a router of a release that has no field Quota
	}
	return r
}

func (r refusal) err() error {
	switch {
	case r.Tenant != "":
		return lease.DecodeError(lease.ErrTenant, r.Tenant)
	case r.Quota != "":
		return lease.DecodeError(lease.ErrQuota, r.Quota)
	case r.Why != nil:
		return r.Why
	}
	return lease.ErrNotFound
}

// signal wakes the sender of a connection. Notifications that arrive before the sender wakes count as one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) notify() { lifecycle.Notify(s) }

// exchangeMessages runs one end of a connection, and returns why the connection ended. It sends the message that next
// returns: at once, whenever wake is notified, and on each heartbeat. It passes each incoming message to receive.
func exchangeMessages[In, Out any](
	ctx context.Context, conn net.Conn, wake signal, next func(onHeartbeat bool) Out, receive func(In),
) error {
	ctx, end := context.WithCancelCause(ctx)
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	readerDone := make(chan struct{})
	go func() {
		defer close(readerDone)
		decoder := json.NewDecoder(conn)
		for {
			var message In
			_ = conn.SetReadDeadline(time.Now().Add(ioTimeout))
			if err := decoder.Decode(&message); err != nil {
				end(err)
				return
			}
			receive(message)
		}
	}()
	heartbeats := time.NewTicker(heartbeat)
	defer heartbeats.Stop()
	encoder := json.NewEncoder(conn)
	onHeartbeat := true
	for ctx.Err() == nil {
		_ = conn.SetWriteDeadline(time.Now().Add(ioTimeout))
		if err := encoder.Encode(next(onHeartbeat)); err != nil {
			end(err)
		}
		select {
		case <-wake:
			onHeartbeat = false
		case <-heartbeats.C:
			onHeartbeat = true
		case <-ctx.Done():
		}
	}
	_ = conn.Close()
	<-readerDone
	return context.Cause(ctx)
}
