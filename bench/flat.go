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

// process is one of Tenon's own.
type process struct{ name, adminURL string }

// holdings are what a process holds. started is in Unix seconds, and heap in MiB.
type holdings struct {
	process                                string
	started, heap, goroutines, descriptors float64
}

// processes returns none for a platform that has no metrics.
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

// leastHoldings takes the least of several readings, since periodic work and calls come and go.
func (p *platform) leastHoldings(ctx context.Context, processes []process) ([]holdings, error) {
	least := make([]holdings, len(processes))
	for round := range 8 {
		for i, each := range processes {
			now, err := p.holdingsOf(ctx, each)
			if err != nil {
				return nil, fmt.Errorf("read %s: %w", each.name, err)
			}
			if was := least[i]; round > 0 {
				now.heap, now.goroutines, now.descriptors = min(was.heap, now.heap), min(was.goroutines, now.goroutines), min(was.descriptors, now.descriptors)
			}
			least[i] = now
		}
		lifecycle.Sleep(ctx, 2*time.Second)
	}
	for _, h := range least {
		progress("%s holds %.2f MiB, %.0f goroutines and %.0f descriptors", h.process, h.heap, h.goroutines, h.descriptors)
	}
	return least, nil
}

// holdingsOf has the process collect its garbage first, so that the heap is what is live.
func (p *platform) holdingsOf(ctx context.Context, of process) (h holdings, err error) {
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
		value, failure := sumMetric(ctx, http.DefaultClient, of.adminURL, name, holding(""))
		err = errors.Join(err, failure)
		return value
	}
	h = holdings{
		process: of.name, heap: read("go_memstats_heap_alloc_bytes") / (1 << 20),
		started: read("process_start_time_seconds"), goroutines: read("go_goroutines"), descriptors: read("process_open_fds"),
	}
	return h, err
}

// What a process may gain and still be flat. Ten minutes replace some 40 tenants, start some 100 instances and make
// some 18,000 calls. So a goroutine or descriptor lost with each of any of them is over, and so are 30 KiB, 12 KiB or 64 bytes.
const (
	heapSlack                       = 1.0
	goroutineSlack, descriptorSlack = 10, 10
)

// flatness judges each process by itself, and shows the one that has gained most. Both lists are in the same order.
func flatness(before, after []holdings, where string) []row {
	for i, h := range after {
		if h.started > before[i].started+1 { // it is worked out from the time of boot, which is rounded
			return []row{{"heap, goroutines and descriptors meanwhile" + where, h.process + " was restarted", "flat", false}}
		}
	}
	judge := func(what, number, unit string, slack float64, of func(holdings) float64) row {
		gain, worst := func(i int) float64 { return of(after[i]) - of(before[i]) }, 0
		for i := range after {
			if gain(i) > gain(worst) {
				worst = i
			}
		}
		return row{
			what + " meanwhile" + where, fmt.Sprintf(number+" → "+number+"%s in %s", of(before[worst]), of(after[worst]), unit, after[worst].process),
			fmt.Sprintf("flat: no process gains over %g%s", slack, unit), gain(worst) <= slack,
		}
	}
	return []row{
		judge("live heap", "%.1f", " MiB", heapSlack, func(h holdings) float64 { return h.heap }),
		judge("goroutines", "%.0f", "", goroutineSlack, func(h holdings) float64 { return h.goroutines }),
		judge("descriptors", "%.0f", "", descriptorSlack, func(h holdings) float64 { return h.descriptors }),
	}
}
