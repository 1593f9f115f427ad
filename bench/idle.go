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
	few, err := p.grow(ctx, fewTenants)
	if err != nil {
		return nil, err
	}
	all, err := p.grow(ctx, many-fewTenants)
	if err != nil {
		return nil, err
	}
	compare := func(what string, few, all float64) row {
		return row{fmt.Sprintf("%s, %d idle tenants", what, many), fmt.Sprint(all), fmt.Sprintf("≤ %v (at %d)", few, fewTenants), all <= few}
	}
	return []row{compare("goroutines", few.goroutines, all.goroutines), compare("watches", few.watches, all.watches)}, nil
}

func (p *platform) grow(ctx context.Context, tenants int) (footprint, error) {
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

// atRest returns the least of ten seconds' readings with no instance, since periodic work comes and goes.
func (p *platform) atRest(ctx context.Context) (footprint, error) {
	least, readings := footprint{math.Inf(1), math.Inf(1)}, 0
	err := await(ctx, "the pools to sleep", 500*time.Millisecond, func() (bool, error) {
		instances, instancesErr := p.metric(ctx, "tenon_instances")
		goroutines, goroutinesErr := p.metric(ctx, "go_goroutines")
		watches, watchesErr := sumMetric(ctx, p.api, p.apiURL, "apiserver_longrunning_requests", holding(`verb="WATCH"`))
		if instances == 0 {
			least, readings = footprint{min(least.goroutines, goroutines), min(least.watches, watches)}, readings+1
		}
		return readings == 20, cmp.Or(instancesErr, goroutinesErr, watchesErr)
	})
	return least, err
}
