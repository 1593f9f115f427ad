package billing

import (
	"context"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/record/usage"
	"github.com/tenon-faas/tenon/internal/store/stream"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// Options are the settings and dependencies of a [Service].
type Options struct {
	Settings
	Streams *stream.Conn
	Cluster *kube.Cluster
	Plans   *tenant.Plans
	Metrics prometheus.Registerer
	Log     *slog.Logger
}

// Service runs on the leader. It aggregates usage, enforces the monthly caps, and delivers events to the hook URLs.
type Service struct {
	// publisher is nil if no hook URL is configured.
	publisher  *publisher
	outbox     *outbox
	aggregator *usage.Aggregator
	runs       []func(context.Context)
}

// New returns a service. It registers handlers with the cluster's caches, so it must be called before those run.
func New(opts Options) *Service {
	s := &Service{outbox: newOutbox(opts.Streams, opts.Settings, opts.Metrics, opts.Log)}
	announce := func(context.Context, usage.Round) error { return nil }
	if len(opts.URLs) > 0 {
		out := s.outbox
		view := cachedCluster{opts.Cluster, opts.Plans}
		s.publisher = newPublisher(out, view)
		announce = out.announce
		view.watch(s.publisher)
		s.runs = append(s.runs, out.run, s.publisher.run)
	}
	c := &caps{namespaces: opts.Cluster.Namespaces, conditions: opts.Cluster, plans: opts.Plans, reached: s.reached}
	c.queue = work.NewQueue(work.Options{Workers: 4, MaxBackoff: 5 * time.Second, Log: opts.Log}, c.reconcile)
	opts.Cluster.Namespaces.OnChange(func(_, name string) { c.queue.Add(name) })
	opts.Plans.OnChange(c.enqueueAll)
	s.aggregator = usage.NewAggregator(usage.AggregatorOptions{
		Streams:  opts.Streams,
		Limits:   opts.Limits,
		Period:   opts.Period,
		Announce: announce,
		Used:     c.queue.Add,
		Metrics:  opts.Metrics,
		Log:      opts.Log,
	})
	c.use = s.aggregator
	s.runs = append(s.runs, s.aggregator.Run, c.run, c.queue.Run)
	return s
}

// Run runs the service until ctx ends. The cluster's caches must have synced.
func (s *Service) Run(ctx context.Context) {
	defer lifecycle.Start(ctx, s.runs...)()
	<-ctx.Done()
}

// Month returns what a tenant has used in the month of now, from memory. It is zero until the service has caught up.
func (s *Service) Month(tenant types.UID, now time.Time) usage.Counts {
	return s.aggregator.Month(tenant, now)
}

// QuotaReached reports that one of a plan's quotas, such as pods, has held something up. It does not block, and may
// be called each time that happens: the publisher limits the rate of the resulting events.
func (s *Service) QuotaReached(t tenant.Tenant, quota string, limit, used int64) {
	s.reached(t, quotaUse{Quota: "quotas." + quota, Limit: limit, Used: used, full: true})
}

func (s *Service) reached(t tenant.Tenant, q quotaUse) {
	if s.publisher != nil {
		s.publisher.report(t, q)
	}
}
