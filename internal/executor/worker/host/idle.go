package host

import (
	"time"

	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
	"github.com/tenon-faas/tenon/internal/instance/agent/link"
)

// idler decides what a sandbox does between its calls, and after the last. No method is called with a lock of the
// instance or of its admission held.
type idler struct{ instance *instance }

// newIdler is called once the sandbox has started, and i.local is set.
func newIdler(i *instance) *idler { return &idler{instance: i} }

// setPolicy is called before the load, and at any time after it.
func (d *idler) setPolicy(wire.Policy) {}

// loaded is called when the function is loaded, before its first call.
func (d *idler) loaded() {}

// callBegan is called for each admitted call, before the runtime gets a byte of it. After an error the call is refused,
// the instance is closed, and callEnded is not called.
func (d *idler) callBegan() error { return nil }

// callEnded is called when a call's answer has ended. With hung, a router has cut the call at its timeout.
func (d *idler) callEnded(hung bool) {}

// shutDown gives a closed instance that has no open call the time for its background work, and then SIGTERM. It is
// called at most once, and returns when the sandbox has ended or is due to be killed.
func (d *idler) shutDown() {
	d.instance.local.Terminate()
	select {
	case <-d.instance.local.Done():
	case <-time.After(link.StopGrace):
	}
}

// ended is called once, when the sandbox is gone. Any other method may still be called afterwards.
func (d *idler) ended() {}
