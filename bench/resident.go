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
	// residentPlan is in plans.yaml. It is standard, with pools that sleep within seconds.
	residentPlan = "bench-standard"
	// routePatience is how long after its creation a function may have no route yet.
	routePatience = 30 * time.Second
	// callPatience is more than any platform lets a call wait for an instance.
	callPatience = 3 * time.Minute
)

// resident is a tenant with an environment, two functions and two routes. Each function has
// code of its own, which answers with its name, so no cache helps and no answer passes for another's.
//
// Where the platform serves one fixed namespace, all residents share that and its environment.
type resident struct {
	p         *platform
	ns        *corev1.Namespace
	functions [2]string
	// routedBy is when a 404 becomes a failure. A function's first answer ends the wait.
	routedBy [2]time.Time
}

// moveIn makes a resident. It does not wait until that is served.
func (p *platform) moveIn(ctx context.Context, pool int, spec fissionv1.FunctionSpec) (_ *resident, err error) {
	r := &resident{p: p}
	if r.ns, err = p.home(ctx, pool); err != nil {
		return nil, err
	}
	for i := range r.functions {
		name, l := fmt.Sprintf("f-%s-%d", p.id, p.made.Add(1)), nodeJS()
		l.code = fmt.Sprintf(`module.exports = async () => ({ status: 200, body: %q });`, name)
		if _, err := p.function(ctx, r.ns, l, name, spec); err != nil {
			return nil, err
		}
		r.functions[i] = name
	}
	if p.kind != foreign {
		err = p.setLabel(ctx, r.ns, tenant.PlanLabel, residentPlan)
	}
	err = cmp.Or(err, p.enrol(ctx, r.ns))
	due := time.Now().Add(routePatience)
	r.routedBy = [2]time.Time{due, due}
	return r, err
}

// home returns a namespace that has an environment.
func (p *platform) home(ctx context.Context, pool int) (*corev1.Namespace, error) {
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

func (r *resident) moveOut(ctx context.Context) (err error) {
	if r.p.fixed == "" {
		return r.p.kube.Delete(ctx, r.ns)
	}
	for _, name := range r.functions {
		meta := r.p.meta(r.ns.Name, name)
		for _, obj := range []client.Object{&fissionv1.HTTPTrigger{ObjectMeta: meta}, &fissionv1.Function{ObjectMeta: meta}, &fissionv1.Package{ObjectMeta: meta}} {
			err = errors.Join(err, r.p.kube.Delete(ctx, obj))
		}
	}
	return err
}

// awaitActive says what is wrong with a tenant that does not get there. Only Tenon publishes a phase.
func (r *resident) awaitActive(ctx context.Context) error {
	return await(ctx, r.ns.Name+" to be active", 100*time.Millisecond, func() (bool, error) {
		if r.p.kind == foreign {
			return true, nil
		}
		err := r.p.kube.Get(ctx, client.ObjectKeyFromObject(r.ns), r.ns)
		active := tenant.PhaseOf(r.ns) == tenant.Active
		if err == nil && !active && time.Now().After(r.routedBy[0]) {
			err = fmt.Errorf("it is %q, with the parts %v; does Tenon have the plans of bench/plans.yaml?", tenant.PhaseOf(r.ns), tenant.PartsOf(r.ns))
		}
		return active, err
	})
}

// call returns how long a function took to give its own answer.
func (r *resident) call(ctx context.Context, function int) (time.Duration, error) {
	name := r.functions[function]
	took, err := timeAnswer(ctx, r.p.urlOf(r.ns, name), name, r.routedBy[function])
	if err == nil {
		r.routedBy[function] = time.Time{}
	}
	return took, err
}

// timeAnswer times one call. Until routedBy, one that finds no route is made again, and is not timed.
func timeAnswer(ctx context.Context, url, want string, routedBy time.Time) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, callPatience)
	defer cancel()
	for {
		began := time.Now()
		status, body, err := get(ctx, unrepeating(), url)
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

// unrepeating has a connection for each call. On a reused one, net/http would hide a failure by sending the call again.
func unrepeating() *http.Client {
	return &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
}

// pods counts those that are the resident's, whatever their state. In `tenon serve` they stand for its sandboxes.
func (r *resident) pods(ctx context.Context) (count int, err error) {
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

func (r *resident) awaitSleep(ctx context.Context) error {
	return await(ctx, r.ns.Name+" to have no pod", time.Second, func() (bool, error) {
		pods, err := r.pods(ctx)
		return pods == 0, err
	})
}
