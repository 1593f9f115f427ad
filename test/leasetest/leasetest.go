// Package leasetest is the contract test of [lease.Lease]. The executor runs it on its local lease, and package
// dispatch on its remote lease, so that a call is treated alike in tenon serve and on a cluster.
package leasetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/upstream"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/instance/agent/link"
)

// waitTimeout is that of a Function which sets no SpecializationTimeout.
const waitTimeout = 2 * time.Minute

// VersionTimeout is the functionTimeout of a version, in seconds.
const VersionTimeout = 7

// Config describes the one function of a case.
type Config struct {
	// Limit is its requestsPerPod, and Instances its concurrency.
	Limit, Instances int
	// Spread makes it a newdeploy function that always has Instances instances. Limit is then ignored.
	Spread     bool
	OnceOnly   bool
	QueueDepth int
	// Version has the calls ask for a version. That has the settings above and [VersionTimeout], and the Function not.
	Version bool
}

// Subject is an implementation of the lease, with one function that has no instance at first.
type Subject interface {
	Acquire(ctx context.Context) (lease.Lease, error)
	// AddInstance lets the function have one more instance: now, or as soon as a call needs it.
	AddInstance()
	// InstanceOf returns the number of a lease's instance. Instances are numbered from 1 as they are added.
	InstanceOf(lease.Lease) int
	// Function returns the name and the UID of the Function.
	Function() (string, types.UID)
}

// Run runs every case on a subject of its own. newSubject is called inside the case's synctest bubble.
func Run(t *testing.T, newSubject func(*testing.T, Config) Subject) {
	one := Config{Limit: 1, Instances: 1, QueueDepth: 2}
	for _, tt := range []struct {
		name   string
		config Config
		run    func(*fixture)
	}{
		{"calls are served in order", one, servedInOrder},
		{"instances are filled in order", Config{Limit: 2, Instances: 2, QueueDepth: 9}, filledInOrder},
		{"newdeploy spreads calls", Config{Spread: true, Instances: 2, QueueDepth: 9}, spread},
		{"onceOnly uses an instance once", Config{Limit: 1, Instances: 1, OnceOnly: true, QueueDepth: 1}, onceOnly},
		{"only the first call that waited is cold", Config{Limit: 3, Instances: 1, QueueDepth: 2}, cold},
		{"an answer frees the slot once", one, answerFreesSlot},
		{"a discarded instance gets no call", one, discarded},
		{"the queue is bounded", one, boundedQueue},
		{"a wait ends at the timeout", one, timeout},
		{"a retried call keeps its position", one, retryKeepsPosition},
		{"a retried call keeps its deadline", one, retryKeepsDeadline},
		{"a call gives up on broken instances", one, retryGivesUp},
		{"a lease has the spec that its instance runs", one, describesFunction},
	} {
		for name, version := range map[string]bool{"as written": false, "a version": true} {
			tt.config.Version = version
			t.Run(tt.name+"/"+name, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) { tt.run(&fixture{newSubject(t, tt.config), t, tt.config}) })
			})
		}
	}
}

type fixture struct {
	Subject
	t      *testing.T
	config Config
}

// call is an Acquire or a Retry that runs in the background.
type call struct {
	*fixture
	done  chan struct{}
	lease lease.Lease
	err   error
}

// begin returns once the call has its result, or waits in the queue.
func (f *fixture) begin(get func() (lease.Lease, error)) *call {
	c := &call{fixture: f, done: make(chan struct{})}
	go func() {
		defer close(c.done)
		c.lease, c.err = get()
	}()
	synctest.Wait()
	return c
}

func (f *fixture) acquire() *call {
	return f.begin(func() (lease.Lease, error) { return f.Acquire(f.t.Context()) })
}

// retry does what a router does when the call's instance turns out to be gone.
func (c *call) retry() *call {
	cause := fmt.Errorf("%w: %w", upstream.ErrNotSent, link.ErrGone)
	return c.begin(func() (lease.Lease, error) { return c.lease.Retry(c.t.Context(), cause) })
}

// result returns the number of the call's instance, or its error, or "waiting".
func (c *call) result() string {
	synctest.Wait()
	select {
	case <-c.done:
	default:
		return "waiting"
	}
	if c.err != nil {
		return c.err.Error()
	}
	return fmt.Sprint(c.InstanceOf(c.lease))
}

func (f *fixture) want(calls []*call, want ...string) {
	f.t.Helper()
	var got []string
	for _, c := range calls {
		got = append(got, c.result())
	}
	if !slices.Equal(got, want) {
		f.t.Fatalf("the calls have %q, want %q", got, want)
	}
}

func (f *fixture) addInstance() {
	f.AddInstance()
	synctest.Wait()
}

// occupy returns a call that has waited for the first instance, and holds a slot in it.
func (f *fixture) occupy() *call {
	f.t.Helper()
	c := f.acquire()
	f.addInstance()
	f.want([]*call{c}, "1")
	return c
}

func servedInOrder(f *fixture) {
	calls := []*call{f.occupy(), f.acquire(), f.acquire()}
	f.want(calls, "1", "waiting", "waiting")
	calls[0].lease.Release()
	f.want(calls[1:], "1", "waiting")
	calls[1].lease.Release()
	f.want(calls[2:], "1")
}

func filledInOrder(f *fixture) {
	calls := []*call{f.occupy(), f.acquire(), f.acquire()}
	f.addInstance()
	f.want(calls, "1", "1", "2")
	calls[1].lease.Release()
	calls[2].lease.Release()
	f.want([]*call{f.acquire(), f.acquire(), f.acquire(), f.acquire()}, "1", "2", "2", "waiting")
}

func spread(f *fixture) {
	f.addInstance()
	f.addInstance()
	calls := []*call{f.acquire(), f.acquire(), f.acquire(), f.acquire()}
	f.want(calls, "1", "2", "1", "2")
	calls[1].lease.Release()
	f.want([]*call{f.acquire()}, "2")
}

func onceOnly(f *fixture) {
	f.occupy().lease.Answered()
	next := []*call{f.acquire()}
	f.want(next, "waiting")
	f.addInstance()
	f.want(next, "2")
}

func cold(f *fixture) {
	calls := []*call{f.acquire(), f.acquire()}
	f.addInstance()
	calls = append(calls, f.acquire())
	f.want(calls, "1", "1", "1")
	for n, c := range calls {
		if c.lease.Cold() != (n == 0) || (n > 0 && c.lease.ColdStart() != 0) {
			f.t.Errorf("call %d: Cold is %t, and ColdStart %s", n, c.lease.Cold(), c.lease.ColdStart())
		}
	}
}

func answerFreesSlot(f *fixture) {
	streaming := f.occupy()
	calls := []*call{f.acquire(), f.acquire()}
	streaming.lease.Answered()
	f.want(calls, "1", "waiting")
	streaming.lease.Release()
	f.want(calls, "1", "waiting")
}

func discarded(f *fixture) {
	hung := f.occupy()
	hung.lease.Discard()
	hung.lease.Release()
	next := []*call{f.acquire()}
	f.want(next, "waiting")
	f.addInstance()
	f.want(next, "2")
}

func boundedQueue(f *fixture) {
	held := f.occupy()
	ctx, leave := context.WithCancel(f.t.Context())
	leaver := f.begin(func() (lease.Lease, error) { return f.Acquire(ctx) })
	calls := []*call{leaver, f.acquire(), f.acquire()}
	f.want(calls, "waiting", "waiting", lease.ErrQueueFull.Error())
	leave()
	f.want(calls[:1], context.Canceled.Error())
	calls = []*call{calls[1], f.acquire()}
	held.lease.Release()
	f.want(calls, "1", "waiting")
}

func timeout(f *fixture) {
	f.occupy()
	late := []*call{f.acquire()}
	time.Sleep(waitTimeout - time.Millisecond)
	f.want(late, "waiting")
	time.Sleep(time.Millisecond)
	f.want(late, lease.ErrTimeout.Error())
}

func retryKeepsPosition(f *fixture) {
	unsent := f.occupy()
	calls := []*call{f.acquire(), f.acquire()} // and so the queue is full
	calls = append(calls, unsent.retry())
	f.addInstance()
	f.want(calls, "waiting", "waiting", "2")
}

func retryKeepsDeadline(f *fixture) {
	unsent := f.acquire()
	time.Sleep(waitTimeout / 2)
	f.addInstance()
	f.want([]*call{unsent}, "1")
	retried := []*call{unsent.retry()}
	time.Sleep(waitTimeout/2 - time.Millisecond)
	f.want(retried, "waiting")
	time.Sleep(time.Millisecond)
	f.want(retried, lease.ErrTimeout.Error())
}

func describesFunction(f *fixture) {
	retried := f.occupy().retry()
	f.addInstance()
	f.want([]*call{retried}, "2")
	fn := retried.lease.Function()
	name, uid := f.Function()
	if fn.Name != name || fn.UID != uid || (fn.Spec.FunctionTimeout == VersionTimeout) != f.config.Version {
		f.t.Errorf("the lease has %s, with the UID %s and the timeout %d", fn.Name, fn.UID, fn.Spec.FunctionTimeout)
	}
}

func retryGivesUp(f *fixture) {
	c := f.acquire()
	for n := range lease.MaxLost {
		f.addInstance()
		f.want([]*call{c}, fmt.Sprint(n+1))
		c = c.retry()
	}
	<-c.done
	if why, _ := errors.AsType[*lease.Error](c.err); why == nil || why.Public != "the function takes no calls" {
		f.t.Errorf("after %d broken instances the call has %v", lease.MaxLost, c.err)
	}
}
