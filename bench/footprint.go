package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net/http"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
)

// The most live heap that an idle tenant may cost a role, in KiB.
const routerHeap, controllerHeap = 20, 60

// wholeTenon is the role under which `tenon serve` is reported. That process also contains the API server.
const wholeTenon rbac.Role = "tenon serve"

// cost is what a platform uses while its tenants are idle.
type cost struct {
	watches, pods float64
	// requests is the number of API requests in a minute.
	requests float64
	// apiServer is the API server's resident memory, in bytes.
	apiServer float64
	// roles is empty for a platform without Tenon's metrics.
	roles []roleCost
}

// roleCost is what one replica of a role uses. Memory is in bytes.
type roleCost struct {
	role                       rbac.Role
	goroutines, heap, resident float64
}

// replicas returns one replica of each role that keeps state about tenants. For the controller, that is the leader.
func (p *platform) replicas(ctx context.Context) ([]*replica, error) {
	switch p.kind {
	case roles:
		return p.installation.all(), p.alive()
	case serve:
		return []*replica{{role: wholeTenon, adminURL: p.adminURLs[0]}}, nil
	case foreign:
		return nil, nil
	}
	var found []*replica
	for _, role := range []rbac.Role{rbac.Router, rbac.Controller, rbac.Storage} {
		var pods corev1.PodList
		labels := client.MatchingLabels{"app.kubernetes.io/name": "tenon", "app.kubernetes.io/component": string(role)}
		if err := p.kube.List(ctx, &pods, labels); err != nil {
			return nil, err
		}
		at := slices.IndexFunc(pods.Items, func(pod corev1.Pod) bool {
			leads, _ := sumMetric(ctx, http.DefaultClient, adminURLOf(pod), "tenon_controller_leader", containing(""))
			return isReady(pod) && (role != rbac.Controller || leads == 1)
		})
		if at < 0 {
			return nil, fmt.Errorf("no %s runs", role)
		}
		found = append(found, &replica{role: role, adminURL: adminURLOf(pods.Items[at])})
	}
	return found, nil
}

// idleCost watches the platform for a minute. Each count is the minimum of several readings, because periodic work
// comes and goes. The last reading is at the end of the minute, when the roles have closed their idle connections.
func (p *platform) idleCost(ctx context.Context) (c cost, err error) {
	const readings = 6
	replicas, err := p.replicas(ctx)
	if err != nil {
		return c, err
	}
	http.DefaultClient.CloseIdleConnections() // each has a goroutine at its other end
	c.watches = math.Inf(1)
	c.pods = math.Inf(1)
	for _, r := range replicas {
		c.roles = append(c.roles, roleCost{role: r.role, goroutines: math.Inf(1)})
	}
	began := time.Now()
	before, err := p.ownRequests(ctx)
	for i := 1; err == nil && i <= readings; i++ {
		lifecycle.Sleep(ctx, time.Until(began.Add(time.Duration(i)*time.Minute/readings)))
		err = p.readCounts(ctx, &c, replicas)
	}
	if err != nil {
		return c, err
	}
	after, err := p.ownRequests(ctx)
	c.requests = after - before
	for i, r := range replicas {
		err = cmp.Or(err, p.readMemory(ctx, r, &c.roles[i]))
	}
	if err == nil && p.kind != serve {
		c.apiServer, err = sumMetric(ctx, p.api, p.apiURL, "process_resident_memory_bytes", containing(""))
	}
	return c, err
}

// readCounts takes one reading of goroutines, watches and pods, and lowers least to it.
func (p *platform) readCounts(ctx context.Context, least *cost, replicas []*replica) error {
	for i, r := range replicas {
		goroutines, err := sumMetric(ctx, http.DefaultClient, r.adminURL, "go_goroutines", containing(""))
		if err != nil {
			return err
		}
		least.roles[i].goroutines = min(least.roles[i].goroutines, goroutines)
	}
	var pods corev1.PodList
	watches, err := sumMetric(ctx, p.api, p.apiURL, "apiserver_longrunning_requests", containing(`verb="WATCH"`))
	err = cmp.Or(err, p.kube.List(ctx, &pods))
	least.watches = min(least.watches, watches)
	least.pods = min(least.pods, float64(len(pods.Items)))
	return err
}

// ownRequests is the API server's count of the platform's requests. On a cluster those are the
// requests of all ServiceAccounts outside kube-system, which leaves out Kubernetes and the benchmark.
func (p *platform) ownRequests(ctx context.Context) (float64, error) {
	if p.kind == serve {
		benchmarks := regexp.MustCompile(`,resource="(pods)?"`) // the benchmark lists pods, and reads these metrics
		return sumMetric(ctx, p.api, p.apiURL, "apiserver_request_total", func(series string) bool {
			return !benchmarks.MatchString(series)
		})
	}
	return sumMetric(ctx, p.api, p.apiURL, "apiserver_flowcontrol_dispatched_requests_total",
		containing(`flow_schema="service-accounts"`))
}

func (p *platform) readMemory(ctx context.Context, r *replica, into *roleCost) (err error) {
	into.resident, err = sumMetric(ctx, http.DefaultClient, r.adminURL, "process_resident_memory_bytes", containing(""))
	if err != nil {
		return err
	}
	held, err := p.resourceUseOf(ctx, process{string(r.role), r.adminURL})
	into.heap = held.heap * (1 << 20)
	return err
}

// compareCosts returns the rows that say what the additional tenants cost.
func compareCosts(few, many cost, tenants int) (rows []row) {
	at := fmt.Sprintf(" at %d idle tenants", tenants)
	same := func(what string, few, many, slack float64, why string) row {
		return row{what + at, fmt.Sprint(many), fmt.Sprintf("≤ %v (at %d)%s", few, fewTenants, why), many <= few+slack}
	}
	each := func(few, many float64) float64 { return (many - few) / float64(tenants-fewTenants) / 1024 }
	for i, r := range many.roles {
		rows = append(rows, same("goroutines of "+string(r.role), few.roles[i].goroutines, r.goroutines, 0, ""))
	}
	rows = append(rows, same("watches", few.watches, many.watches, 0, ""), same("pods", few.pods, many.pods, 0, ""),
		same("API requests a minute", few.requests, many.requests, few.requests/10,
			", + 10% for periods that the minute cuts"))
	if len(many.roles) == 0 {
		rows = append(rows, notMeasured("goroutines and live heap"+at, errNoMetrics.Error()))
	}
	for i, r := range many.roles {
		heap := each(few.roles[i].heap, r.heap)
		line := row{
			name:     "live heap of " + string(r.role) + " for each idle tenant",
			measured: fmt.Sprintf("%.1f KiB (in all %s, %s resident)", heap, mib(r.heap), mib(r.resident)),
		}
		if limit, ok := map[rbac.Role]float64{rbac.Router: routerHeap, rbac.Controller: controllerHeap}[r.role]; ok {
			line.target = fmt.Sprintf("≤ %v KiB", limit)
			line.met = heap <= limit
		}
		rows = append(rows, line)
	}
	if many.apiServer > 0 {
		rows = append(rows, row{
			name:     "the API server's resident memory for each",
			measured: fmt.Sprintf("%.0f KiB (in all %s)", each(few.apiServer, many.apiServer), mib(many.apiServer)),
		})
	}
	return rows
}

func mib(bytes float64) string { return fmt.Sprintf("%.0f MiB", bytes/(1<<20)) }
