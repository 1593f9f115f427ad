package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
)

const (
	// slowdown is the target: how many times as long anything may take among many tenants as among few.
	slowdown = 1.5

	errNoNode unmeasurable = "the cluster has no node to run a function on"
)

// timing is how long one thing took.
type timing struct {
	name string
	took time.Duration
	err  error
}

func (s *scaleRun) timeAll(ctx context.Context) []timing {
	progress("timing onboarding, route changes and warm calls among %d tenants", len(s.tenants))
	all := []timing{{name: "onboarding, p50"}, {name: "a route change, p50"}, {name: "a warm call, p99"}}
	measures := []func(context.Context) (time.Duration, error){s.timeOnboarding, s.timeRouteChange, s.timeWarmCall}
	for i, measure := range measures {
		all[i].took, all[i].err = measure(ctx)
		if all[i].err == nil {
			progress("%s: %s", all[i].name, ms(all[i].took))
		}
	}
	return all
}

func (t timing) against(few timing, tenants int) ([]row, error) {
	if err := cmp.Or(few.err, t.err); err != nil {
		return nil, err
	}
	ratio := float64(t.took) / float64(few.took)
	return []row{{
		name:     fmt.Sprintf("%s, at %d tenants", t.name, tenants),
		measured: fmt.Sprintf("%.2f × (%s against %s at %d)", ratio, ms(t.took), ms(few.took), fewTenants),
		target:   fmt.Sprintf("≤ %v ×", slowdown),
		met:      ratio <= slowdown,
	}}, nil
}

// routed reports whether the router knows a path. It asks with a method that the route does
// not take, so that the answer is 405 or 404, and no instance starts.
func routed(ctx context.Context, url string) (bool, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, url, nil)
	if err != nil {
		return false, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusMethodNotAllowed && response.StatusCode != http.StatusNotFound {
		err = fmt.Errorf("PUT %s: %s %s", url, response.Status, body)
	}
	return response.StatusCode == http.StatusMethodNotAllowed, err
}

// awaitRoute waits for the router to know a path. Its timeout is far longer than any platform
// needs that notices the change at all.
func awaitRoute(ctx context.Context, url string) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	return await(ctx, "the route "+url, time.Millisecond, func() (bool, error) { return routed(ctx, url) })
}

// timeOnboarding times how long it takes from labelling a namespace that has its objects until the
// router knows its routes.
func (s *scaleRun) timeOnboarding(ctx context.Context) (time.Duration, error) {
	namespaces, err := s.populate(ctx, 30, false)
	if err := cmp.Or(err, s.awaitQuiet(ctx)); err != nil {
		return 0, err
	}
	var took samples
	for _, ns := range namespaces {
		time.Sleep(3 * quiet) // the previous tenant's status is written late
		err := took.time(func() error {
			if err := s.enrol(ctx, ns); err != nil {
				return err
			}
			return awaitRoute(ctx, s.urlOf(ns, "f"))
		})
		if err != nil {
			return 0, err
		}
		s.tenants = append(s.tenants, ns)
	}
	return took.percentile(50), nil
}

// timeRouteChange times how long it takes from editing a route's path until the router knows the new path.
func (s *scaleRun) timeRouteChange(ctx context.Context) (time.Duration, error) {
	ns := s.tenants[0]
	var took samples
	for i := range 60 {
		time.Sleep(quiet)
		name := fmt.Sprintf("moved-%d-%d", len(s.tenants), i)
		err := took.time(func() error {
			trigger := &fissionv1.HTTPTrigger{ObjectMeta: s.meta(ns.Name, "g")}
			if err := s.merge(ctx, trigger, `{"spec":{"relativeurl":%q}}`, pathOf(ns, name)); err != nil {
				return err
			}
			return awaitRoute(ctx, s.urlOf(ns, name))
		})
		if err != nil {
			return 0, err
		}
	}
	return took.percentile(50), nil
}

// timeWarmCall returns the median of the 99th percentiles of several rounds. In each, four callers
// call without a pause.
func (s *scaleRun) timeWarmCall(ctx context.Context) (p99 time.Duration, err error) {
	const callers, rounds, roundTime = 4, 5, 2 * time.Second
	if !s.instances {
		return 0, errNoNode
	}
	url, stop, err := s.warmUp(ctx)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, stop()) }()
	caller := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: callers}}
	defer caller.CloseIdleConnections()
	var tails samples
	for range 1 + rounds {
		took := make([]samples, callers)
		end := time.Now().Add(roundTime)
		err := inParallel(ctx, callers, callers, func(ctx context.Context, i int) (err error) {
			for err == nil && time.Now().Before(end) {
				err = took[i].time(func() error { return sayHello(ctx, caller, url) })
			}
			return err
		})
		if err != nil {
			return 0, err
		}
		tails = append(tails, slices.Concat(took...).percentile(99))
	}
	return tails[1:].percentile(50), nil // the first warms up the JIT
}

func sayHello(ctx context.Context, c *http.Client, url string) error {
	status, body, err := get(ctx, c, url)
	if err == nil && (status != http.StatusOK || body != "hello") {
		err = fmt.Errorf("GET %s: %d %s", url, status, body)
	}
	return err
}

// warmUp gives the first tenant one more function, with an instance. stop removes both.
func (s *scaleRun) warmUp(ctx context.Context) (url string, stop func() error, err error) {
	ns := s.tenants[0]
	stop = func() (err error) {
		meta := s.meta(ns.Name, "warm")
		for _, obj := range functionObjects(meta) {
			err = errors.Join(err, client.IgnoreNotFound(s.kube.Delete(ctx, obj)))
		}
		// Fission deletes a pod only once it has been idle, whatever becomes of its function.
		if err != nil || s.kind == foreign {
			return err
		}
		return s.awaitNoPods(ctx, ns)
	}
	url, err = s.function(ctx, ns, nodeJS(), "warm", fissionv1.FunctionSpec{RequestsPerPod: 100, Concurrency: 1})
	if err == nil {
		err = await200(ctx, url)
	}
	if err != nil {
		return "", nil, errors.Join(err, stop())
	}
	return url, stop, nil
}
