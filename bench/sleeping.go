package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
)

const (
	sleepers, sleepingTarget = 15, 100 * time.Millisecond
	// sleeperIdle is how many seconds a sleeper's instance outlives its call.
	sleeperIdle = 5
	// podStartup is the time allowed for a new tenant's pods to appear, so that their later absence means sleep.
	podStartup = 10 * time.Second
)

// sleepingTenants times the call that wakes each of several sleeping tenants.
func sleepingTenants(ctx context.Context, c comparison) ([]row, error) {
	ours, theirs, err := alternate(ctx, c, sleepers, (*platform).prepareSleepers)
	if err != nil {
		return nil, err
	}
	return []row{timeRow("first call of a sleeping tenant"+c.ours.where(), ours, theirs, sleepingTarget)}, nil
}

// arrivalGap is the time between two tenants that each need their first instance.
func (p *platform) arrivalGap() time.Duration {
	if p.kind == serve {
		return time.Second
	}
	return 4 * time.Second
}

func (p *platform) prepareSleepers(ctx context.Context) (sampler[time.Duration], error) {
	pool := 1
	spec := fissionv1.FunctionSpec{IdleTimeout: new(sleeperIdle)}
	if p.kind == foreign { // Fission's pools never sleep, so only newdeploy can have no pod
		pool = 0
		spec.InvokeStrategy = deployment(0)
	}
	all := make([]*sampleTenant, sleepers)
	for i := range all {
		var err error
		if all[i], err = p.newSampleTenant(ctx, pool, spec); err == nil {
			err = all[i].awaitActive(ctx)
		}
		if err != nil {
			return nil, err
		}
	}
	lifecycle.Sleep(ctx, podStartup)
	for _, r := range all {
		if err := r.awaitSleep(ctx); err != nil {
			return nil, err
		}
	}
	return func() (time.Duration, error) {
		r := all[0]
		all = all[1:]
		defer lifecycle.Sleep(ctx, p.arrivalGap())
		return r.wake(ctx)
	}, nil
}

// wake times a sleeping tenant's first call. It checks that there is no pod before the call. It also checks
// that there is a pod afterwards, which proves that it looks for pods in the right place.
func (r *sampleTenant) wake(ctx context.Context) (time.Duration, error) {
	if pods, err := r.pods(ctx); err != nil || pods > 0 {
		return 0, cmp.Or(err, fmt.Errorf("%s is not asleep: it has %d pods", r.ns.Name, pods))
	}
	took, err := r.call(ctx, 0)
	if err != nil {
		return 0, err
	}
	due := time.Now().Add(routeTimeout)
	return took, await(ctx, r.ns.Name+" to have a pod", 100*time.Millisecond, func() (bool, error) {
		pods, err := r.pods(ctx)
		if err == nil && pods == 0 && time.Now().After(due) {
			err = errors.New("it has answered, and none can be seen")
		}
		return pods > 0, err
	})
}

// deployment returns the strategy newdeploy with at most one instance.
func deployment(least int) fissionv1.InvokeStrategy {
	return fissionv1.InvokeStrategy{StrategyType: "execution", ExecutionStrategy: fissionv1.ExecutionStrategy{
		ExecutorType: fissionv1.ExecutorNewDeploy, MinScale: least, MaxScale: 1,
	}}
}

// pooled returns the strategy poolmgr, which Tenon takes as the default and Fission needs spelled out.
func pooled() fissionv1.InvokeStrategy {
	return fissionv1.InvokeStrategy{
		StrategyType:      "execution",
		ExecutionStrategy: fissionv1.ExecutionStrategy{ExecutorType: fissionv1.ExecutorPool},
	}
}
