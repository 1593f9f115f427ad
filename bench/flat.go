package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
)

// process is one of Tenon's own processes.
type process struct{ name, adminURL string }

// resourceUse is what a process holds. started is in Unix seconds, and heap is in MiB.
type resourceUse struct {
	process                                string
	started, heap, goroutines, descriptors float64
}

// processes lists Tenon's processes. It returns none for a platform that has no metrics.
func (p *platform) processes(ctx context.Context, namespace string) (all []process, err error) {
	if p.kind == serve {
		return []process{{"serve", p.adminURLs[0]}}, nil
	}
	var pods corev1.PodList
	if p.kind == release {
		err = p.kube.List(ctx, &pods, client.InNamespace(namespace), client.HasLabels{"svc"})
	}
	for _, pod := range pods.Items {
		if isReady(pod) {
			all = append(all, process{pod.Name, adminURLOf(pod)})
		}
	}
	return all, err
}

// leastResourceUse returns the minimum of several readings, because periodic work and calls come and go.
func (p *platform) leastResourceUse(ctx context.Context, processes []process) ([]resourceUse, error) {
	least := make([]resourceUse, len(processes))
	for round := range 8 {
		for i, each := range processes {
			now, err := p.resourceUseOf(ctx, each)
			if err != nil {
				return nil, fmt.Errorf("read %s: %w", each.name, err)
			}
			if was := least[i]; round > 0 {
				now.heap = min(was.heap, now.heap)
				now.goroutines = min(was.goroutines, now.goroutines)
				now.descriptors = min(was.descriptors, now.descriptors)
			}
			least[i] = now
		}
		lifecycle.Sleep(ctx, 2*time.Second)
	}
	for _, h := range least {
		progress("%s holds %.2f MiB, %.0f goroutines and %.0f descriptors",
			h.process, h.heap, h.goroutines, h.descriptors)
	}
	return least, nil
}

// resourceUseOf first makes the process collect its garbage, so that the heap is only what is live.
func (p *platform) resourceUseOf(ctx context.Context, of process) (h resourceUse, err error) {
	collect, err := url.Parse(of.adminURL + "/debug/pprof/heap?gc=1")
	if err != nil {
		return h, err
	}
	collect.User = url.UserPassword("operator", p.adminToken)
	for range 2 { // a sync.Pool keeps its contents through one collection
		if status, _, err := get(ctx, http.DefaultClient, collect.String()); status != http.StatusOK {
			return h, cmp.Or(err, fmt.Errorf("asking for a collection got %d; is TENON_ADMIN_TOKEN set?", status))
		}
	}
	read := func(name string) float64 {
		value, failure := sumMetric(ctx, http.DefaultClient, of.adminURL, name, containing(""))
		err = errors.Join(err, failure)
		return value
	}
	h = resourceUse{
		process:     of.name,
		heap:        read("go_memstats_heap_alloc_bytes") / (1 << 20),
		started:     read("process_start_time_seconds"),
		goroutines:  read("go_goroutines"),
		descriptors: read("process_open_fds"),
	}
	return h, err
}

// These are how much a process may gain and still count as flat. Ten minutes of traffic replace about 40 tenants,
// start about 100 instances and make about 18,000 calls. So a goroutine or a descriptor that leaks with each tenant,
// instance or call exceeds the slack, and so does a leak of 30 KiB a tenant, 12 KiB an instance or 64 bytes a call.
const (
	heapSlack                       = 1.0
	goroutineSlack, descriptorSlack = 10, 10
)

// flatness judges each process separately, and reports the process that has gained most. Both
// lists are in the same order.
func flatness(before, after []resourceUse, where string) []row {
	for i, h := range after {
		if h.started > before[i].started+1 { // the start time is derived from the boot time, which is rounded
			return []row{{
				name:     "heap, goroutines and descriptors meanwhile" + where,
				measured: h.process + " was restarted",
				target:   "flat",
				met:      false,
			}}
		}
	}
	judge := func(what, number, unit string, slack float64, of func(resourceUse) float64) row {
		gain := func(i int) float64 { return of(after[i]) - of(before[i]) }
		worst := 0
		for i := range after {
			if gain(i) > gain(worst) {
				worst = i
			}
		}
		return row{
			name: what + " meanwhile" + where,
			measured: fmt.Sprintf(number+" → "+number+"%s in %s", of(before[worst]), of(after[worst]), unit,
				after[worst].process),
			target: fmt.Sprintf("flat: no process gains over %g%s", slack, unit),
			met:    gain(worst) <= slack,
		}
	}
	return []row{
		judge("live heap", "%.1f", " MiB", heapSlack, func(h resourceUse) float64 { return h.heap }),
		judge("goroutines", "%.0f", "", goroutineSlack, func(h resourceUse) float64 { return h.goroutines }),
		judge("descriptors", "%.0f", "", descriptorSlack, func(h resourceUse) float64 { return h.descriptors }),
	}
}
