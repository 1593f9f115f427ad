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

// A role reviews its permissions every reviewPeriod while it has them all, and else every reviewRetryPeriod.
const (
	reviewPeriod      = 30 * time.Second
	reviewRetryPeriod = time.Second
)

// readiness holds the reasons why a role should get no traffic. Once the role has started, an outage of the API
// server is no such reason.
type readiness struct {
	// mu guards the fields below.
	mu sync.Mutex
	// waitingFor says which step of start-up or shutdown the role is in. It is blank while the role serves.
	waitingFor string
	// missing lists the permissions that the role needs and lacks.
	missing []string
}

func (r *readiness) setWaiting(why string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.waitingFor = why
}

func (r *readiness) setReady() { r.setWaiting("") }

func (r *readiness) setMissing(missing []string) (changed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	changed = !slices.Equal(r.missing, missing)
	r.missing = missing
	return changed
}

// check returns why the role is not ready, or nil.
func (r *readiness) check() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case len(r.missing) > 0:
		return fmt.Errorf("it may not %s. Run tenon doctor for the fix", strings.Join(r.missing, "; nor "))
	case r.waitingFor != "":
		return errors.New(r.waitingFor)
	}
	return nil
}

// startWatches waits until the role has its permissions, starts the watches of conn, and waits until their caches
// have synced. The watches and the reviews of the permissions go on until stop, which must be called even after
// an error.
func (p *process) startWatches(
	ctx context.Context, config *rest.Config, role rbac.Role, conn *kube.Conn,
) (stop func(), err error) {
	p.ready.setWaiting("waiting for the Kubernetes API")
	permitted := make(chan struct{})
	stopReviews := lifecycle.Start(ctx, func(ctx context.Context) {
		p.reviewPermissions(ctx, config, role, sync.OnceFunc(func() { close(permitted) }))
	})
	if err := lifecycle.Await(ctx, permitted); err != nil {
		return stopReviews, err
	}
	p.ready.setWaiting("waiting for the lists of the Kubernetes API; are the CRDs installed?")
	stopWatches := lifecycle.Start(ctx, conn.Run)
	stop = func() {
		stopWatches()
		stopReviews()
	}
	return stop, conn.WaitForSync(ctx)
}

// reviewPermissions keeps the readiness and the metric of missing permissions current, until ctx ends. It calls
// permitted after each review that finds none missing.
func (p *process) reviewPermissions(ctx context.Context, config *rest.Config, role rbac.Role, permitted func()) {
	gauge := promauto.With(p.metrics).NewGauge(prometheus.GaugeOpts{
		Name: "tenon_missing_permissions", Help: "Permissions that the role needs and lacks.",
	})
	for ctx.Err() == nil {
		reviewCtx, cancel := context.WithTimeout(ctx, reviewPeriod)
		missing, err := rbac.Missing(reviewCtx, config, role, p.Namespace)
		cancel()
		if err == nil {
			gauge.Set(float64(len(missing)))
			changed := p.ready.setMissing(missing)
			if changed && len(missing) > 0 {
				p.Log.Error("permissions are missing; run tenon doctor", "missing", missing)
			}
		}
		period := reviewRetryPeriod
		if err == nil && len(missing) == 0 {
			period = reviewPeriod
			permitted()
		}
		lifecycle.Sleep(ctx, period)
	}
}
