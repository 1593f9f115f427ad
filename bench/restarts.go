package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
)

const errNotOurs unmeasurable = "it needs -roles, to start the process itself"

// routerStart alternates between timing the start of one more router, and timing a list of what a router watches.
func (s *scaleRun) routerStart(ctx context.Context, tenants int) ([]row, error) {
	if s.installation == nil {
		return nil, errNotOurs
	}
	var lists, starts samples
	for range 3 {
		if err := lists.time(func() error { return s.listAsRouter(ctx) }); err != nil {
			return nil, err
		}
		var router *replica
		err := starts.time(func() (err error) {
			router, err = s.installation.startRouter(ctx, "127.0.0.1:0")
			return err
		})
		if err == nil { // a router that is ready must know the newest tenant
			err = mustBeRouted(ctx, router.routerURL+pathOf(s.tenants[len(s.tenants)-1], "f"))
		}
		router.stop()
		if err != nil {
			return nil, err
		}
	}
	start := starts.percentile(50)
	list := lists.percentile(50)
	return []row{{
		name: fmt.Sprintf("a router's start → ready at %d tenants", tenants),
		measured: fmt.Sprintf("%.2f × listing the objects (%.2f s against %.2f s)",
			float64(start)/float64(list), start.Seconds(), list.Seconds()),
		target: "≤ 2 ×",
		met:    start <= 2*list,
	}}, nil
}

// listAsRouter lists and decodes all kinds at once, from the API server's cache.
func (p *platform) listAsRouter(ctx context.Context) error {
	lists := []client.ObjectList{
		&corev1.NamespaceList{}, &fissionv1.FunctionList{}, &fissionv1.HTTPTriggerList{},
		&tenonv1.FunctionSettingsList{}, &tenonv1.APIKeyList{},
		&fissionv1.FunctionVersionList{}, &fissionv1.FunctionAliasList{},
	}
	return inParallel(ctx, len(lists), len(lists), func(ctx context.Context, i int) error {
		return p.kube.List(ctx, lists[i], &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}})
	})
}

// controllerRestart measures the worst handover, in which no other replica stands by. It also
// reports the roles' peak memory, which is mostly reached during a start.
func (s *scaleRun) controllerRestart(ctx context.Context, tenants int) ([]row, error) {
	in := s.installation
	if in == nil {
		return nil, errNotOurs
	}
	before, err := s.writes(ctx)
	firstPeak, peakErr := in.controller.peak()
	if err := cmp.Or(err, peakErr); err != nil {
		return nil, err
	}
	connected := func(want float64) error {
		return await(ctx, "the router to notice", 20*time.Millisecond, func() (bool, error) {
			got, err := sumMetric(ctx, http.DefaultClient, in.router.adminURL, "tenon_router_connected", containing(""))
			return got == want, cmp.Or(err, in.router.check())
		})
	}
	in.controller.stop()
	if err := connected(0); err != nil {
		return nil, err
	}
	began := time.Now()
	next, err := in.startController(ctx)
	if err != nil {
		return nil, err
	}
	in.controller = next
	standing := time.Since(began)
	if err := connected(1); err != nil {
		return nil, err
	}
	leading := time.Since(began) - standing
	err = s.awaitQuiet(ctx)
	after, writesErr := s.writes(ctx)
	if err := cmp.Or(err, writesErr); err != nil {
		return nil, err
	}
	rows := []row{
		{
			name:     fmt.Sprintf("a controller's start at %d tenants", tenants),
			measured: fmt.Sprintf("%.1f s to stand by, %.1f s more to lead", standing.Seconds(), leading.Seconds()),
		},
		{"writes because of it", fmt.Sprint(after - before), "none", after == before},
	}
	for _, r := range in.all() {
		peak, err := r.peak()
		if err != nil {
			return rows, err
		}
		if r == in.controller {
			peak = max(peak, firstPeak)
		}
		limit := float64(r.memoryLimit)
		rows = append(rows, row{
			name:     fmt.Sprintf("peak resident memory of %s", r.role),
			measured: mib(peak),
			target:   "≤ " + mib(limit) + " (the chart's limit)",
			met:      peak <= limit,
		})
	}
	return rows, nil
}

// peak returns the process's peak resident memory, in bytes.
func (r *replica) peak() (float64, error) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", r.cmd.Process.Pid))
	match := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status)
	if match == nil {
		return 0, cmp.Or(r.check(), error(unmeasurable("it needs Linux")))
	}
	kilobytes, err := strconv.ParseFloat(string(match[1]), 64)
	return kilobytes * 1024, err
}
