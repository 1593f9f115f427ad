package executor

import (
	"context"
	"errors"
	"time"

	"github.com/tenon-faas/tenon/internal/call/lease"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/executor/standby"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
)

// headStart is the longest that an own instance's start waits for a standby one to
// load, so as not to compete with the first call.
const headStart = 100 * time.Millisecond

// bridge is a standby instance that takes a function's calls until the first of
// its own does. It counts in the tenant's quotas and the function's maximum for
// as long as it exists. Its methods are called with the function's lock.
type bridge struct {
	instance *instance
	// load ends with the load, and endLoad cuts that short.
	load    context.Context
	endLoad context.CancelFunc
}

func (b *bridge) loading() bool { return b.load.Err() == nil }

func (b *bridge) serving() bool { return b.instance.revision != nil && !b.instance.retired }

// offerStandbys has a pool for each language in the sizes of each plan that uses them. What
// tenants write can only match one of those, so no tenant can add a pool or shape an instance.
func (e *Executor) offerStandbys() {
	kinds := map[string]standby.Kind{}
	for _, p := range e.opts.Plans.All() {
		for _, language := range runtimes.Languages() {
			env := &fissionv1.Environment{Spec: fissionv1.EnvironmentSpec{Version: 3, Runtime: fissionv1.Runtime{Image: language.Image()}}}
			env.Name = string(language)
			if template, problem := e.template(env, nil, p); p.Instances.Standby && problem == nil {
				template = e.opts.Backend.Anonymous(template)
				kinds[template.Digest()] = standby.Kind{Runtime: string(language), Start: func(ctx context.Context, delayed func(error)) (standby.Instance, error) {
					return e.opts.Backend.StartStandby(ctx, template, func(why *lease.Error) { delayed(why) })
				}}
			}
		}
	}
	e.standbys.Offer(kinds)
}

func (e *Executor) standbyKind(template Template) string {
	return e.opts.Backend.Anonymous(template).Digest()
}

// bridgeable is false for a function that may have only one instance, since a handover takes two.
func (s *spec) bridgeable() bool { return s.standby && s.pkg != nil && s.max > 1 }

// expectStandby has the pool that next could use fill. That is so during its build too, which its first call will follow.
func (f *function) expectStandby(next *spec) {
	if next.bridgeable() && (f.spec == nil || !f.spec.bridgeable() || f.spec.Template != next.Template) {
		f.tenant.standbys.Expect(f.tenant.standbyKind(next.Template))
	}
}

// bridge has a standby instance take the calls that would wait for c, if the tenant has room
// for that beside c's own. It returns nil if none does. It is called without the lock.
func (c *coldStart) bridge() *bridge {
	f, r, t := c.function, c.revision, c.function.tenant
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.needsBridge(r) {
		return nil
	}
	room := t.account.Free(f.spec.Template.Use)
	if room == nil {
		return nil
	}
	taken, ok := t.standbys.Take(t.standbyKind(f.spec.Template), string(t.tenant.UID)).(Standby)
	if !ok {
		room.Release()
		return nil
	}
	if err := taken.Assign(t.terms.Load().tenant, f.spec.Template); err != nil {
		t.opts.Log.Warn("a standby instance cannot be used", "error", err)
		room.Release()
		t.busy.Go(taken.Stop)
		return nil
	}
	b := &bridge{instance: t.track(room, taken)}
	b.instance.standby, f.bridge = true, b
	b.load, b.endLoad = context.WithCancel(r.ctx)
	start := &coldStart{function: f, revision: r, spec: f.spec, instance: b.instance, from: fromStandby}
	t.busy.Go(func() { start.runBridge(b) })
	return b
}

// needsBridge is false after a failure, so that code which cannot load, or a
// tenant that may have no further pod, does not live off the standby pool.
func (f *function) needsBridge(r *revision) bool {
	waiting := f.queue.Len() > 0
	for _, d := range f.demands {
		waiting = waiting || d.Waiting > 0
	}
	return waiting && f.bridge == nil && r == f.current && f.spec.bridgeable() &&
		len(r.ready) == 0 && r.starting < f.spec.max && r.failure == nil && !r.refused
}

// giveHeadStart is called without the lock.
func (b *bridge) giveHeadStart(ctx context.Context) {
	limit := time.NewTimer(headStart)
	defer limit.Stop()
	select {
	case <-b.load.Done():
		limit.Reset(refillDelay)
	case <-limit.C:
		return
	}
	select {
	case <-ctx.Done():
	case <-limit.C:
	}
}

// runBridge returns when the instance is gone. If the load fails, the verdict is left
// to the function's own instance, which may reach what a standby one does not.
func (c *coldStart) runBridge(b *bridge) {
	f, i, began := c.function, c.instance, time.Now()
	stale, err := c.prepare(b.load)
	c.locked(func() {
		if err == nil && b.loading() {
			c.admit(stale, began)
		} else if err == nil {
			go i.shutDown()
		}
		b.endLoad()
		f.step()
	})
	// A socket outlasts the handover, but an update ends it as it would in any instance.
	defer context.AfterFunc(c.revision.ctx, func() { i.shutDownAfter(c.spec.drainTime()) })()
	<-i.gone
	c.locked(func() {
		f.bridge = nil
		f.step()
	})
}

// handOver takes the outcome of one of a revision's own starts, before that has any other effect.
func (f *function) handOver(r *revision, err error) {
	known, _ := errors.AsType[*lease.Error](err)
	switch {
	case r != f.current:
	case err == nil:
		r.refused = false
		f.dismissStandby(onceOnlyDrain)
	case r.starting == 0 && (errors.Is(err, lease.ErrQuota) || known != nil && known.Reason == ReasonPodRefused):
		r.refused = true
		f.dismissStandby(f.spec.drainTime())
	}
}

// dismissStandby gives the standby instance, if there is one, no more calls. Those that it has may go on for grace.
func (f *function) dismissStandby(grace time.Duration) {
	b := f.bridge
	if b == nil {
		return
	}
	i := b.instance
	if b.endLoad(); b.serving() {
		i.unhurried = true
		i.drainTime.Store(int64(onceOnlyDrain))
		f.retire(i)
	}
	go i.shutDownAfter(grace)
}
