package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const (
	// sampleTenantPlan is defined in plans.yaml. It is the plan standard, with pools that sleep within seconds.
	sampleTenantPlan = "bench-standard"
	// routeTimeout is how long after its creation a function may still have no route.
	routeTimeout = 30 * time.Second
	// callTimeout is longer than any platform lets a call wait for an instance.
	callTimeout = 3 * time.Minute
)

// sampleTenant is a tenant with an environment, two functions and two routes. Each function has code of its own, which
// answers with its name. So no cache helps, and no function's response can pass for another's.
//
// If the platform serves one fixed namespace, all sample tenants share that namespace and its environment.
type sampleTenant struct {
	p         *platform
	ns        *corev1.Namespace
	functions [2]string
	// routedBy is, for each function, the time from which a 404 is a failure. The function's first response resets it.
	routedBy [2]time.Time
}

// newSampleTenant creates a sampleTenant. It does not wait until the tenant is served.
func (p *platform) newSampleTenant(
	ctx context.Context, pool int, spec fissionv1.FunctionSpec,
) (_ *sampleTenant, err error) {
	r := &sampleTenant{p: p}
	if r.ns, err = p.namespaceWithEnvironment(ctx, pool); err != nil {
		return nil, err
	}
	for i := range r.functions {
		name := fmt.Sprintf("f-%s-%d", p.id, p.made.Add(1))
		l := nodeJS()
		l.code = fmt.Sprintf(`module.exports = async () => ({ status: 200, body: %q });`, name)
		if _, err := p.function(ctx, r.ns, l, name, spec); err != nil {
			return nil, err
		}
		r.functions[i] = name
	}
	if p.kind != foreign {
		err = p.setLabel(ctx, r.ns, tenant.PlanLabel, sampleTenantPlan)
	}
	err = cmp.Or(err, p.enrol(ctx, r.ns))
	due := time.Now().Add(routeTimeout)
	r.routedBy = [2]time.Time{due, due}
	return r, err
}

// namespaceWithEnvironment returns a new namespace, or the fixed namespace, with an environment in it.
func (p *platform) namespaceWithEnvironment(ctx context.Context, pool int) (*corev1.Namespace, error) {
	if p.fixed != "" {
		ns := namespaceNamed(p.fixed)
		return ns, client.IgnoreAlreadyExists(p.environment(ctx, ns, nodeJS(), pool))
	}
	ns, err := p.namespace(ctx)
	if err != nil {
		return nil, err
	}
	return ns, p.environment(ctx, ns, nodeJS(), pool)
}

func (r *sampleTenant) delete(ctx context.Context) (err error) {
	if r.p.fixed == "" {
		return r.p.kube.Delete(ctx, r.ns)
	}
	for _, name := range r.functions {
		meta := r.p.meta(r.ns.Name, name)
		for _, obj := range functionObjects(meta) {
			err = errors.Join(err, r.p.kube.Delete(ctx, obj))
		}
	}
	return err
}

// awaitActive waits for the tenant's phase to be active, and otherwise says what is wrong. Only
// Tenon publishes a phase.
func (r *sampleTenant) awaitActive(ctx context.Context) error {
	return await(ctx, r.ns.Name+" to be active", 100*time.Millisecond, func() (bool, error) {
		if r.p.kind == foreign {
			return true, nil
		}
		err := r.p.kube.Get(ctx, client.ObjectKeyFromObject(r.ns), r.ns)
		active := tenant.PhaseOf(r.ns) == tenant.Active
		if err == nil && !active && time.Now().After(r.routedBy[0]) {
			err = fmt.Errorf("it is %q, with the parts %v; does Tenon have the plans of bench/plans.yaml?",
				tenant.PhaseOf(r.ns), tenant.PartsOf(r.ns))
		}
		return active, err
	})
}

// call returns how long a function took to give its own answer.
func (r *sampleTenant) call(ctx context.Context, function int) (time.Duration, error) {
	name := r.functions[function]
	took, err := timeAnswer(ctx, r.p.urlOf(r.ns, name), name, r.routedBy[function])
	if err == nil {
		r.routedBy[function] = time.Time{}
	}
	return took, err
}

// timeAnswer times one call. Until routedBy, a call that finds no route is repeated, and only the last is timed.
func timeAnswer(ctx context.Context, url, want string, routedBy time.Time) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for {
		began := time.Now()
		status, body, err := get(ctx, newClientWithoutRetries(), url)
		switch took := time.Since(began); {
		case err != nil:
			return took, err
		case status == http.StatusOK && body == want:
			return took, nil
		case status != http.StatusNotFound || began.After(routedBy):
			return took, fmt.Errorf("%s answered %d %.300q after %s", url, status, body, ms(took))
		}
		lifecycle.Sleep(ctx, 20*time.Millisecond) // if ctx has ended, the next call says so
	}
}

// newClientWithoutRetries returns a client that opens a connection for each call. On a reused
// connection, net/http would hide a failure by sending the call again.
func newClientWithoutRetries() *http.Client {
	return &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
}

// pods counts the tenant's pods, in any state. In `tenon serve`, Pod objects represent sandboxes.
func (r *sampleTenant) pods(ctx context.Context) (count int, err error) {
	var selectors []client.ListOption
	if r.p.fixed == "" {
		selectors = append(selectors, client.InNamespace(r.ns.Name))
	}
	for _, name := range r.functions { // wherever they run
		selectors = append(selectors, client.MatchingLabels{"functionName": name})
	}
	found := map[client.ObjectKey]bool{}
	for _, selector := range selectors {
		var pods corev1.PodList
		if err := r.p.kube.List(ctx, &pods, selector); err != nil {
			return 0, err
		}
		for _, pod := range pods.Items {
			found[client.ObjectKeyFromObject(&pod)] = true
		}
	}
	return len(found), nil
}

func (r *sampleTenant) awaitSleep(ctx context.Context) error {
	return await(ctx, r.ns.Name+" to have no pod", time.Second, func() (bool, error) {
		pods, err := r.pods(ctx)
		return pods == 0, err
	})
}
