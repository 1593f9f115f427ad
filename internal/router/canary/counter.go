package canary

import (
	"context"
	"crypto/rand"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenon-faas/tenon/internal/call/versions"
)

// forgetAfter is how long a router goes on counting a subject after it was last read.
const forgetAfter = 6 * maxPoll

// Subject names the calls that a trigger sends to one function, or those that one stage of a function sends to one of
// its versions. Like [Reading], it is sent between processes of different releases, so it can only gain fields.
type Subject struct {
	Namespace, Trigger, Function string
	// Stage and Version are set in place of Trigger.
	Stage, Version string
}

// Counts holds the numbers of calls that have ended.
type Counts struct{ Succeeded, Failed int64 }

// Reading is what one router has counted of a subject.
type Reading struct {
	// Series identifies a run of counts that only rise. It differs for each router, and each time that a router starts
	// counting from 0.
	Series string
	Counts
}

// Counter counts calls in one router. It counts a subject from the first time that the subject is read, and for as long
// as the reads go on, so a route without a canary costs no memory. The zero value is ready.
type Counter struct {
	// all maps a Subject to its *series. Calls read it with no lock.
	all sync.Map
	// mu serializes the reads, which create series and reset their expiry.
	mu sync.Mutex
}

type series struct {
	id                string
	succeeded, failed atomic.Int64
	expiry            *time.Timer
}

// Count adds a call of a weighted trigger that has ended.
func (c *Counter) Count(namespace, trigger, function string, failed bool) {
	c.add(Subject{Namespace: namespace, Trigger: trigger, Function: function}, failed)
}

// CountVersion adds a call of a stage that has ended.
func (c *Counter) CountVersion(namespace string, target *versions.Target, failed bool) {
	key := &target.Key
	c.add(Subject{Namespace: namespace, Function: key.Function, Stage: target.Stage, Version: key.Version}, failed)
}

func (c *Counter) add(subject Subject, failed bool) {
	found, _ := c.all.Load(subject)
	s, ok := found.(*series)
	if !ok {
		return
	}
	if failed {
		s.failed.Add(1)
	} else {
		s.succeeded.Add(1)
	}
}

// Read implements [Routers] for the single router of `tenon serve`.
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
