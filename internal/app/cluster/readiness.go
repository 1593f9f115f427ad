package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/client-go/rest"

	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
)

// How often a role asks about its permissions, while it has them and while it has not.
const reviewPeriod, lackingPeriod = 30 * time.Second, time.Second

// readiness is why a role should get no traffic. An API server that is away is no
// such reason, once the role has started.
type readiness struct {
	mu      sync.Mutex
	waiting string
	missing []string
}

// waitFor says what the role is waiting for, or with "" that it serves.
func (r *readiness) waitFor(what string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.waiting = what
}

func (r *readiness) lack(missing []string) (news bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	news, r.missing = !slices.Equal(r.missing, missing), missing
	return news
}

func (r *readiness) check() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case len(r.missing) > 0:
		return fmt.Errorf("it may not %s. Run tenon doctor for the fix", strings.Join(r.missing, "; nor "))
	case r.waiting != "":
		return errors.New(r.waiting)
	}
	return nil
}

// connect returns once the role has its permissions and its caches. They are kept current until stop.
func (p *process) connect(ctx context.Context, config *rest.Config, role rbac.Role, cluster *kube.Cluster) (stop func(), err error) {
	p.ready.waitFor("waiting for the Kubernetes API")
	permitted := make(chan struct{})
	stopReviews := lifecycle.Start(ctx, func(ctx context.Context) { p.review(ctx, config, role, sync.OnceFunc(func() { close(permitted) })) })
	if err := lifecycle.Await(ctx, permitted); err != nil {
		return stopReviews, err
	}
	p.ready.waitFor("waiting for the lists of the Kubernetes API; are the CRDs installed?")
	stopWatches := lifecycle.Start(ctx, cluster.Run)
	if err = cluster.WaitForSync(ctx); err == nil && p.plans != nil {
		p.plans.load()
	}
	return func() { stopWatches(); stopReviews() }, err
}

func (p *process) review(ctx context.Context, config *rest.Config, role rbac.Role, permitted func()) {
	gauge := promauto.With(p.metrics).NewGauge(prometheus.GaugeOpts{Name: "tenon_missing_permissions", Help: "Permissions that the role needs and lacks."})
	for ctx.Err() == nil {
		asking, cancel := context.WithTimeout(ctx, reviewPeriod)
		missing, err := rbac.Missing(asking, config, role, p.Namespace)
		cancel()
		if err == nil {
			if gauge.Set(float64(len(missing))); p.ready.lack(missing) && len(missing) > 0 {
				p.Log.Error("permissions are missing; run tenon doctor", "missing", missing)
			}
		}
		period := lackingPeriod
		if err == nil && len(missing) == 0 {
			period = reviewPeriod
			permitted()
		}
		lifecycle.Sleep(ctx, period)
	}
}
