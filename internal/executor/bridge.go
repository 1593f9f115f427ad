package executor

import (
	"context"
	"errors"
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/executor/standby"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
)

// headStart is the longest that the start of a function's own instance waits for its standby instance to load, so as
// not to compete with the first call for the CPU.
const headStart = 100 * time.Millisecond

// bridge is a standby instance that takes a function's calls until the function's first own instance is ready. It
// counts in the tenant's quotas and in the function's maximum for as long as it exists.
type bridge struct {
	instance *instance
	// load ends when the function has been loaded, or has failed to load. endLoad cuts the load short.
	load    context.Context
	endLoad context.CancelFunc
}

func (b *bridge) loading() bool { return b.load.Err() == nil }

func (b *bridge) servingLocked() bool {
	return b.instance.state == stateServing || b.instance.state == stateProbing
}

// standbySource gives a bridge's cold start its standby instance. That instance is taken from the standby pools
// beforehand, under the function's lock, so that a function never takes two.
type standbySource struct{ instance *instance }

func (standbySource) name() string { return "standby" }

func (s standbySource) take(context.Context, *coldStart) (*instance, error) { return s.instance, nil }

func (standbySource) afterLoad() {}

// offerStandbys offers a standby pool for each language that is not forked, in the sizes of each plan that has standby
// instances. A tenant's function can only match one of those, so no tenant can add a pool or shape an instance.
func (e *Executor) offerStandbys() {
	kinds := map[string]standby.Kind{}
	for _, p := range e.opts.Plans.All() {
		if !p.Instances.Standby {
			continue
		}
		for _, language := range runtimes.Languages() {
			env := &fissionv1.Environment{}
			env.Name = string(language)
			env.Spec = fissionv1.EnvironmentSpec{Version: 3, Runtime: fissionv1.Runtime{Image: language.Image()}}
			template, problem := e.template(env, nil, p)
			if problem != nil || template.Forked {
				continue
			}
			template = e.opts.Backend.Anonymous(template)
			start := func(ctx context.Context, delayed func(error)) (standby.Instance, error) {
				if err := e.awaitEndOfBurst(ctx); err != nil {
					return nil, err
				}
				return e.opts.Backend.StartStandby(ctx, template, func(why *lease.Error) { delayed(why) })
			}
			kinds[template.Digest()] = standby.Kind{Runtime: string(language), Start: start}
		}
	}
	e.standbys.Offer(kinds)
}

// standbyKind returns the key of the standby pool whose instances can stand in for those of a template.
func (e *Executor) standbyKind(template Template) string {
	return e.opts.Backend.Anonymous(template).Digest()
}

// bridgeable is false for a function that may have only one instance, because a hand-over takes two. It is also
// false for one that is forked, which must not use up the pools of the plans that ask for fresh interpreters.
func (s *spec) bridgeable() bool { return s.standby && s.hasCode() && s.max > 1 && !s.Template.Forked }

// expectStandby fills the standby pool that next could use. It does so during the function's build too, because the
// first call will follow the build. A function that runs in workers fills none until it has had to take a pod.
func (f *function) expectStandby(next *spec) {
	if next.Template.inWorkers() {
		return
	}
	if next.bridgeable() && (f.spec == nil || !f.spec.bridgeable() || f.spec.Template != next.Template) {
		f.tenant.standbys.Expect(f.tenant.standbyKind(next.Template))
	}
}

// startBridge has a standby instance take the calls that would wait for c, if the tenant has the capacity for both
// instances. It returns nil if no standby instance does.
func (c *coldStart) startBridge() *bridge {
	f, r := c.function, c.revision
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.needsBridgeLocked(r) {
		return nil
	}
	i := f.tenant.takeStandby(f.spec.Template)
	if i == nil {
		return nil
	}
	b := &bridge{instance: i}
	b.load, b.endLoad = context.WithCancel(r.ctx)
	f.bridge = b
	c.leaveBurstLocked()
	// instance is set already, so that a load which fails before it comes to its source stops the instance too.
	start := &coldStart{function: f, revision: r, spec: f.spec, sources: []source{standbySource{i}}, instance: i}
	f.tenant.busy.Go(func() { start.runBridge(b) })
	return b
}

// takeStandby assigns a standby instance to the tenant. It does not wait, and returns nil if no instance is ready or
// the tenant has no capacity to spare.
func (t *tenantState) takeStandby(template Template) *instance {
	reservation := t.account.TryReserve(template.Use)
	if reservation == nil {
		return nil
	}
	taken, ok := t.standbys.Take(t.standbyKind(template), string(t.uid)).(Standby)
	if !ok {
		reservation.Release()
		return nil
	}
	if err := taken.Assign(t.policy.Load().tenant, template); err != nil {
		t.opts.Log.Warn("a standby instance cannot be used", "error", err)
		reservation.Release()
		t.busy.Go(taken.Stop)
		return nil
	}
	i := t.track(reservation, taken)
	i.standby = true
	return i
}

// needsBridgeLocked is false after a failure, so that code which cannot load, or a tenant that may have no further
// pod, does not live off the standby pool.
func (f *function) needsBridgeLocked(r *revision) bool {
	// A Load is bridged only where it would wait seconds for a pod. Elsewhere one instance both proves and serves.
	waiting := f.callsWaitLocked() || (f.load != nil && f.tenant.opts.Routers != nil)
	return waiting && f.bridge == nil && r == f.current && f.spec.bridgeable() &&
		len(r.ready) == 0 && r.starting < f.spec.max && r.failure == nil && !r.refused
}

// awaitHeadStart waits up to headStart for the standby instance to load, and then refillDelay for its first call.
func (b *bridge) awaitHeadStart(ctx context.Context) {
	timer := time.NewTimer(headStart)
	defer timer.Stop()
	select {
	case <-b.load.Done():
		timer.Reset(refillDelay)
	case <-timer.C:
		return
	}
	select {
	case <-ctx.Done():
	case <-timer.C:
	}
}

// runBridge loads the standby instance, and returns when that instance is gone. A failed load is not recorded: the
// function's own instance decides, because it may reach addresses that a standby instance cannot.
func (c *coldStart) runBridge(b *bridge) {
	f, i := c.function, b.instance
	began := time.Now()
	stale, err := c.prepare(b.load)
	f.mu.Lock()
	if err == nil && b.loading() {
		c.admitLocked(stale, began)
	} else if err == nil { // the bridge was dismissed just as the load ended
		go i.shutDown()
	}
	b.endLoad()
	f.reconcileLocked()
	f.mu.Unlock()

	// A WebSocket outlasts the hand-over, but an update ends it as it would in any instance.
	defer context.AfterFunc(c.revision.ctx, func() { i.shutDownAfter(c.spec.drainTimeout()) })()
	<-i.exists.Done()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.bridge = nil
	f.reconcileLocked()
}

// handOverLocked dismisses the bridge once a revision's own start has succeeded, or its last start has been refused.
// It is called before the start's outcome has any other effect.
func (f *function) handOverLocked(r *revision, err error) {
	known, _ := errors.AsType[*lease.Error](err)
	refused := errors.Is(err, lease.ErrQuota) || (known != nil && known.Reason == ReasonPodRefused)
	switch {
	case r != f.current:
	case err == nil:
		r.refused = false
		f.dismissBridgeLocked(longDrainTimeout)
	case refused && r.starting == 0:
		r.refused = true
		f.dismissBridgeLocked(f.spec.drainTimeout())
	}
}

// dismissBridgeLocked gives the standby instance, if there is one, no more calls. Its running calls get grace to end.
func (f *function) dismissBridgeLocked(grace time.Duration) {
	b := f.bridge
	if b == nil {
		return
	}
	b.endLoad()
	if b.servingLocked() {
		f.retireLocked(b.instance, causeHandedOver)
	}
	go b.instance.shutDownAfter(grace)
}
