package billing

import (
	"context"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/record/usage"
	"github.com/tenon-faas/tenon/internal/store/stream"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// Options are what a service needs.
type Options struct {
	Settings
	Streams *stream.Conn
	Cluster *kube.Cluster
	Plans   *tenant.Plans
	Metrics prometheus.Registerer
	Log     *slog.Logger
}

// Service is the leader's part: the ledger, the caps and the hooks.
type Service struct {
	// herald is nil if there is no URL to tell.
	herald *herald
	outbox *outbox
	runs   []func(context.Context)
}

// New must be called before the cluster runs.
func New(opts Options) *Service {
	s := &Service{outbox: newOutbox(opts.Streams, opts.Settings, opts.Metrics, opts.Log)}
	announce := func(context.Context, usage.Round) error { return nil }
	if len(opts.URLs) > 0 {
		out, world := s.outbox, watched{opts.Cluster, opts.Plans}
		s.herald, announce = newHerald(out, world), out.announce
		world.watch(s.herald)
		s.runs = append(s.runs, out.run, s.herald.run)
	}
	c := &caps{namespaces: opts.Cluster.Namespaces, publisher: opts.Cluster, plans: opts.Plans, reached: s.reached}
	c.queue = work.NewQueue(work.Options{Workers: 4, MaxBackoff: 5 * time.Second, Log: opts.Log}, c.reconcile)
	opts.Cluster.Namespaces.OnChange(func(_, name string) { c.queue.Add(name) })
	opts.Plans.OnChange(c.sweep)
	ledger := usage.NewLedger(usage.LedgerOptions{
		Streams: opts.Streams, Limits: opts.Limits, Period: opts.Period, Announce: announce, Used: c.queue.Add, Metrics: opts.Metrics, Log: opts.Log,
	})
	c.use = ledger
	s.runs = append(s.runs, ledger.Run, c.run, c.queue.Run)
	return s
}

// Run works until ctx ends. The caches must have synced.
func (s *Service) Run(ctx context.Context) {
	defer lifecycle.Start(ctx, s.runs...)()
	<-ctx.Done()
}

// QuotaReached tells of something that one of a plan's quotas, such as pods, has held up.
// It does not block, and may be called as often as that happens.
func (s *Service) QuotaReached(t tenant.Tenant, quota string, limit, used int64) {
	s.reached(t, reading{Quota: "quotas." + quota, Limit: limit, Used: used, full: true})
}

func (s *Service) reached(t tenant.Tenant, q reading) {
	if s.herald != nil {
		s.herald.report(t, q)
	}
}
