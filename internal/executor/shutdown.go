package executor

import (
	"time"

	"github.com/tenon-faas/tenon/internal/instance/agent/link"
)

// shutDownIdle ends a retired Local instance that has no open call. It is called with the function's lock.
//
// The instance first runs on until [link.Linger] after its last call, unless its room is needed
// sooner. A Shared instance's agent does the same.
func (f *function) shutDownIdle(i *instance) {
	linger := time.Until(i.lastUsed.Add(link.Linger))
	if i.evicted || f.spec.OnceOnly {
		linger = 0
	}
	go func() {
		i.awaitExit(linger)
		i.shutDown()
	}()
}

// shutDown lets a loaded instance finish its background work, and returns when it is gone.
// That of a tenant that is suspended or removed is killed at once.
func (i *instance) shutDown() {
	if i.grace.Err() == nil {
		i.Terminate()
		if i.shared == nil { // a Shared one's node keeps the time
			i.awaitExit(link.StopGrace)
		}
	}
	i.Stop()
}

func (i *instance) awaitExit(limit time.Duration) {
	select {
	case <-i.Done():
	case <-i.grace.Done():
	case <-time.After(limit):
	}
}

func (i *instance) shutDownAfter(delay time.Duration) {
	select {
	case <-i.gone:
	case <-time.After(delay):
		i.shutDown()
	}
}
