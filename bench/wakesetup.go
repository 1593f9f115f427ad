package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/podnames"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// The plans of the tenants that wake. The first two are standard, and the others team, with and without workers.
const (
	workerPlan, podPlan                 = fleetPlan, "bench-fleet-pods"
	uncappedWorkerPlan, uncappedPodPlan = "bench-team-workers", "team"
)

// sleepingSet is tenants that have at most one function, named f.
type sleepingSet []*corev1.Namespace

// tenantsOn returns once the new tenants have been set up. Until then their quotas refuse objects.
func (b *wakeBench) tenantsOn(ctx context.Context, planName string, n int) (sleepingSet, error) {
	tenants := make(sleepingSet, n)
	err := inParallel(ctx, n, writers, func(ctx context.Context, i int) (err error) {
		tenants[i], err = b.namespaceWith(ctx, map[string]string{tenant.Label: "true", tenant.PlanLabel: planName})
		return err
	})
	return tenants, cmp.Or(err, b.awaitQuiet(ctx))
}

// deployToEach gives each tenant a function, with an environment and a package of its own, and returns their URLs once
// they have routes.
func (b *wakeBench) deployToEach(
	ctx context.Context, tenants sleepingSet, runtime runtimes.Language,
) ([]string, error) {
	l := builtIn(runtime)
	progress("deploying %s to %d tenants", l.name, len(tenants))
	err := inParallel(ctx, len(tenants), writers, func(ctx context.Context, i int) error {
		return b.environment(ctx, tenants[i], l, 1)
	})
	code := l.inline()
	if err == nil && runtime == runtimes.Go {
		code, err = b.compile(ctx, tenants[0], l)
	}
	if err != nil {
		return nil, err
	}
	urls := make([]string, len(tenants))
	spec := fissionv1.FunctionSpec{IdleTimeout: new(int(time.Hour.Seconds()))}
	err = inParallel(ctx, len(tenants), writers, func(ctx context.Context, i int) (err error) {
		urls[i], err = b.functionOf(ctx, tenants[i], code, "f", spec)
		return err
	})
	for i := 0; i < len(urls) && err == nil; i++ {
		err = awaitRoute(ctx, urls[i])
	}
	return urls, err
}

// awaitSleep returns once nothing is being written, only that many instances are left, and every pod is ready.
func (b *wakeBench) awaitSleep(ctx context.Context, instances float64) error {
	if err := cmp.Or(b.awaitQuiet(ctx), b.awaitMetric(ctx, "tenon_instances", instances)); err != nil {
		return err
	}
	if b.kind == serve {
		return nil
	}
	for _, label := range []string{podnames.WorkerLabel, kube.InstanceLabel} {
		err := await(ctx, "pods to start or go", time.Second, func() (bool, error) {
			var pods corev1.PodList
			err := b.kube.List(ctx, &pods, client.HasLabels{label})
			for _, pod := range pods.Items {
				if !isReady(pod) || pod.DeletionTimestamp != nil {
					return false, err
				}
			}
			return true, err
		})
		if err != nil {
			return err
		}
	}
	lifecycle.Sleep(ctx, settleTime)
	return nil
}

// warmNeighbour starts one more tenant's instance, and returns a function that calls it.
func (b *wakeBench) warmNeighbour(ctx context.Context) (call func() error, err error) {
	tenants, err := b.tenantsOn(ctx, workerPlan, 1)
	if err != nil {
		return nil, err
	}
	urls, err := b.deployToEach(ctx, tenants, runtimes.Python)
	if err := cmp.Or(err, b.awaitSleep(ctx, 0)); err != nil {
		return nil, err
	}
	call = func() error { return sayHello(ctx, newClientWithoutRetries(), urls[0]) }
	return call, b.inWorkers(ctx, 1, call)
}

// wakeUp is the time of each call of a burst, and of the whole.
type wakeUp struct {
	calls samples
	took  time.Duration
}

// callAtOnce calls every URL at the same moment, each on a connection of its own. Every call must be answered.
func callAtOnce(ctx context.Context, urls []string) (wakeUp, error) {
	progress("calling %d at once", len(urls))
	woken := wakeUp{calls: make(samples, len(urls))}
	errs := make([]error, len(urls))
	callers := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	var wg sync.WaitGroup
	began := time.Now()
	for i, url := range urls {
		wg.Go(func() {
			errs[i] = sayHello(ctx, callers, url)
			woken.calls[i] = time.Since(began)
		})
	}
	wg.Wait()
	woken.took = time.Since(began)
	failed := 0
	for _, err := range errs {
		if err != nil {
			failed++
		}
	}
	if failed > 0 {
		return woken, fmt.Errorf("%d of %d calls failed, such as: %w", failed, len(urls), cmp.Or(errs...))
	}
	return woken, nil
}

// inWorkers runs wake, and on a cluster fails unless that has started at least n instances in workers.
func (b *wakeBench) inWorkers(ctx context.Context, n int, wake func() error) error {
	const starts = "tenon_cold_start_seconds_count"
	started := func() (sum float64) {
		for _, url := range b.adminURLs { // the series is missing until its first start
			count, _ := sumMetric(ctx, http.DefaultClient, url, starts, containing(`"worker"`))
			sum += count
		}
		return sum
	}
	before := started()
	if err := wake(); err != nil || b.kind == serve {
		return err
	}
	if got := int(started() - before); got < n {
		return fmt.Errorf("only %d of %d instances have started in workers; is workers.enabled set?", got, n)
	}
	return nil
}

// startRequests counts all clients' requests to the API server that a start could cause.
type startRequests struct{ code, other float64 }

func (b *wakeBench) requestsOfStarts(ctx context.Context) (startRequests, error) {
	reads := regexp.MustCompile(`resource="packages".*verb="GET"`)
	code, codeErr := sumMetric(ctx, b.api, b.apiURL, "apiserver_request_total", reads.MatchString)
	all, err := b.apiRequests(ctx)
	return startRequests{code: code, other: all - code}, errors.Join(codeErr, err)
}

// measureBarePods times fewSleepers pods that are made at once, and only sleep, until all are ready. Their image is
// the workers' for Python.
func (b *wakeBench) measureBarePods(ctx context.Context) error {
	if b.kind == serve || b.barePods > 0 {
		return nil
	}
	image, err := b.workerImage(ctx, runtimes.Python)
	if err != nil {
		return err
	}
	ns, err := b.namespace(ctx)
	if err := cmp.Or(err, b.awaitSleep(ctx, 0)); err != nil {
		return err
	}
	events, err := b.watch(ctx, &corev1.PodList{}, client.InNamespace(ns.Name))
	if err != nil {
		return err
	}
	defer events.Stop()
	began := time.Now()
	err = inParallel(ctx, fewSleepers, fewSleepers, func(ctx context.Context, i int) error {
		return b.kube.Create(ctx, barePod(metav1.ObjectMeta{Namespace: ns.Name, Name: fmt.Sprint("bare-", i)}, image))
	})
	if err != nil {
		return err
	}
	ready := map[string]bool{}
	err = awaitEvent(events, func(event watch.Event) bool {
		if pod, ok := event.Object.(*corev1.Pod); ok && isReady(*pod) {
			ready[pod.Name] = true
		}
		return len(ready) == fewSleepers
	})
	b.barePods = time.Since(began)
	return cmp.Or(err, b.cleanUp(ctx))
}

func (b *wakeBench) workerImage(ctx context.Context, runtime runtimes.Language) (string, error) {
	var all appsv1.DeploymentList
	if err := b.kube.List(ctx, &all, client.MatchingLabels{podnames.WorkerLabel: string(runtime)}); err != nil {
		return "", err
	}
	if len(all.Items) == 0 {
		return "", unmeasurable("it needs workers.enabled")
	}
	return all.Items[0].Spec.Template.Spec.Containers[0].Image, nil
}
