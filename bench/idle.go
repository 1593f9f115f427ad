package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
)

// footprint is what a server holds at rest.
type footprint struct{ goroutines, watches float64 }

// idleTenants compares few tenants with many. Each has an environment with a
// pool, a function and a route, and is measured once its pool has gone to sleep.
func (p *platform) idleTenants(ctx context.Context, many int) ([]row, error) {
	few, err := p.addIdleTenants(ctx, fewTenants)
	if err != nil {
		return nil, err
	}
	all, err := p.addIdleTenants(ctx, many-fewTenants)
	if err != nil {
		return nil, err
	}
	compare := func(what string, few, all float64) row {
		return row{
			name:     fmt.Sprintf("%s, %d idle tenants", what, many),
			measured: fmt.Sprint(all),
			target:   fmt.Sprintf("≤ %v (at %d)", few, fewTenants),
			met:      all <= few,
		}
	}
	return []row{
		compare("goroutines", few.goroutines, all.goroutines),
		compare("watches", few.watches, all.watches),
	}, nil
}

// addIdleTenants adds tenants, and returns the server's footprint once their pools sleep.
func (p *platform) addIdleTenants(ctx context.Context, tenants int) (footprint, error) {
	var url string
	for range tenants {
		ns, err := p.tenant(ctx, nodeJS(), 1)
		if err != nil {
			return footprint{}, err
		}
		if url, err = p.function(ctx, ns, nodeJS(), "f", fissionv1.FunctionSpec{IdleTimeout: new(1)}); err != nil {
			return footprint{}, err
		}
	}
	if err := await200(ctx, url); err != nil {
		return footprint{}, err
	}
	fmt.Fprintln(os.Stderr, "waiting for pools to sleep, which takes the server's --pool-idle")
	return p.atRest(ctx)
}

// atRest returns the minimum of ten seconds of readings with no instance, because periodic work comes and goes.
func (p *platform) atRest(ctx context.Context) (footprint, error) {
	least := footprint{math.Inf(1), math.Inf(1)}
	readings := 0
	err := await(ctx, "the pools to sleep", 500*time.Millisecond, func() (bool, error) {
		instances, instancesErr := p.metric(ctx, "tenon_instances")
		goroutines, goroutinesErr := p.metric(ctx, "go_goroutines")
		watches, watchesErr := sumMetric(ctx, p.api, p.apiURL, "apiserver_longrunning_requests",
			containing(`verb="WATCH"`))
		if instances == 0 {
			least = footprint{min(least.goroutines, goroutines), min(least.watches, watches)}
			readings++
		}
		return readings == 20, cmp.Or(instancesErr, goroutinesErr, watchesErr)
	})
	return least, err
}
