package canary

import (
	"context"
	"crypto/rand"
	"sync"
	"sync/atomic"
	"time"
)

// forgetAfter is how long a router goes on counting after it was last asked.
const forgetAfter = 6 * maxPoll

// Subject names the calls that a trigger sends to one function. Like [Reading],
// it crosses between releases, so it can only gain fields.
type Subject struct{ Namespace, Trigger, Function string }

// Counts are of calls that have ended.
type Counts struct{ Succeeded, Failed int64 }

// Reading is what one router has counted of a subject.
type Reading struct {
	// Series differs for each router, and each time that it starts from 0.
	Series string
	Counts
}

// Counter is a router's. It counts a subject from when it is first asked, and for as
// long as the questions go on, so a route without a canary leaves nothing in it.
// The zero value is ready.
type Counter struct {
	// all maps a Subject to its *series. Calls read it with no lock.
	all sync.Map
	mu  sync.Mutex
}

type series struct {
	id                string
	succeeded, failed atomic.Int64
	expiry            *time.Timer
}

// Count adds a call that has ended.
func (c *Counter) Count(namespace, trigger, function string, failed bool) {
	found, _ := c.all.Load(Subject{namespace, trigger, function})
	switch s, ok := found.(*series); {
	case !ok:
	case failed:
		s.failed.Add(1)
	default:
		s.succeeded.Add(1)
	}
}

// Read implements [Routers], for the one in this process.
func (c *Counter) Read(_ context.Context, subject Subject) ([]Reading, error) {
	return []Reading{c.read(subject)}, nil
}

func (c *Counter) read(subject Subject) Reading {
	c.mu.Lock()
	defer c.mu.Unlock()
	found, _ := c.all.Load(subject)
	s, ok := found.(*series)
	if !ok {
		s = &series{id: rand.Text()}
		s.expiry = time.AfterFunc(forgetAfter, func() { c.all.CompareAndDelete(subject, s) })
		c.all.Store(subject, s)
	}
	s.expiry.Reset(forgetAfter)
	return Reading{s.id, Counts{s.succeeded.Load(), s.failed.Load()}}
}
