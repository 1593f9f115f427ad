package main

import (
	"context"
	"fmt"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const (
	// fleetPlan is the plan standard, with pools that sleep after a second.
	fleetPlan = "bench-fleet"
	// fleetCallers is how many callers share the first calls of a fleet.
	fleetCallers = 8
	// functionsPerTenant is how many functions each tenant of a fleet has.
	functionsPerTenant = 10
)

// fleet is the URLs of many functions that have never been called. Neighbours in it belong to different tenants.
type fleet []string

// newFleet creates n functions, each with a package of its own. It returns once they have routes, and pools sleep.
func (p *platform) newFleet(ctx context.Context, runtime runtimes.Language, n int) (fleet, error) {
	l := builtIn(runtime)
	tenants := make([]*corev1.Namespace, (n+functionsPerTenant-1)/functionsPerTenant)
	err := inParallel(ctx, len(tenants), writers, func(ctx context.Context, i int) (err error) {
		tenants[i], err = p.namespaceWith(ctx, map[string]string{tenant.Label: "true", tenant.PlanLabel: fleetPlan})
		if err != nil {
			return err
		}
		return p.environment(ctx, tenants[i], l, 1)
	})
	code := l.inline()
	if err == nil && runtime == runtimes.Go {
		code, err = p.compile(ctx, tenants[0], l)
	}
	if err != nil {
		return nil, err
	}
	urls := make(fleet, n)
	spec := fissionv1.FunctionSpec{IdleTimeout: new(int(time.Hour.Seconds()))}
	err = inParallel(ctx, n, writers, func(ctx context.Context, i int) (err error) {
		urls[i], err = p.functionOf(ctx, tenants[i%len(tenants)], code, fmt.Sprint("f", i), spec)
		return err
	})
	for i := 0; i < n && err == nil; i++ {
		err = awaitRoute(ctx, urls[i])
	}
	if err != nil {
		return nil, err
	}
	return urls, p.awaitMetric(ctx, "tenon_pooled_instances", 0)
}

// callEach calls every function once, and returns the calls a second.
func (f fleet) callEach(ctx context.Context) (float64, error) {
	callers := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: fleetCallers}}
	defer callers.CloseIdleConnections()
	return rateOf(ctx, len(f), func(ctx context.Context, i int) error { return sayHello(ctx, callers, f[i]) })
}

// rateOf has fleetCallers share n calls of do, and returns the calls a second.
func rateOf(ctx context.Context, n int, do func(ctx context.Context, i int) error) (float64, error) {
	began := time.Now()
	err := inParallel(ctx, n, fleetCallers, do)
	return float64(n) / time.Since(began).Seconds(), err
}

// compile has a tenant build l's function, and returns the result as an archive that every tenant may deploy.
func (p *platform) compile(ctx context.Context, ns *corev1.Namespace, l language) (fissionv1.Archive, error) {
	pkg := &fissionv1.Package{
		ObjectMeta: p.meta(ns.Name, "source"),
		Spec: fissionv1.PackageSpec{
			Environment: fissionv1.Reference{Namespace: ns.Name, Name: "env"},
			Source:      l.inline(),
		},
		Status: fissionv1.PackageStatus{BuildStatus: fissionv1.BuildPending},
	}
	if err := p.kube.Create(ctx, pkg); err != nil {
		return fissionv1.Archive{}, err
	}
	err := await(ctx, "the build", 50*time.Millisecond, func() (bool, error) {
		err := p.kube.Get(ctx, client.ObjectKeyFromObject(pkg), pkg)
		if pkg.Status.BuildStatus == fissionv1.BuildFailed {
			err = fmt.Errorf("it failed: %s", pkg.Status.BuildLog)
		}
		return pkg.Status.BuildStatus == fissionv1.BuildSucceeded, err
	})
	if err != nil {
		return fissionv1.Archive{}, err
	}
	program, err := readArchive(ctx, pkg.Spec.Deployment)
	if err != nil {
		return fissionv1.Archive{}, err
	}
	return storeArchive(ctx, program)
}
