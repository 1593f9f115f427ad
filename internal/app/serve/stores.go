package serve

import (
	"context"
	"time"

	"github.com/tenon-faas/tenon/internal/auth/account"
	"github.com/tenon-faas/tenon/internal/call/async"
	"github.com/tenon-faas/tenon/internal/console/records"
	"github.com/tenon-faas/tenon/internal/record/audit"
	"github.com/tenon-faas/tenon/internal/record/billing"
	"github.com/tenon-faas/tenon/internal/record/logs"
	"github.com/tenon-faas/tenon/internal/record/usage"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/internal/store/stream"
)

// meterPatience is spent only if the operator's own NATS is away when Tenon stops.
const meterPatience = 5 * time.Second

func (s *server) wireArchives(ctx context.Context, r *roles) error {
	archives, err := s.cfg.Archives.Open(ctx, s.dir)
	if err != nil {
		return err
	}
	archives.Measure(r.metrics)
	r.archives = blobs.NewKeeper(archives, blobs.ClusterNames{Cluster: r.cluster}, s.cfg.Archives.Retention, s.cfg.Log)
	r.background = append(r.background, r.archives.Run)
	r.closers = append(r.closers, archives.Close)
	return nil
}

// wireStreams makes all that is kept in JetStream: logs, usage, the audit trail and stored calls.
func (s *server) wireStreams(r *roles) error {
	cfg, plans := s.cfg, s.cfg.Policy.Plans
	if err := cfg.Logs.Check(); err != nil {
		return err
	}
	streams, err := s.openStreams(r)
	if err != nil {
		return err
	}
	r.streams = streams
	r.background = append(r.background, func(ctx context.Context) { streams.KeepReplicas(ctx, cfg.Log) })
	r.logs = logs.New(streams, cfg.Logs, cfg.Log)
	r.meter = usage.NewMeter(usage.MeterOptions{Streams: streams, Plans: plans, Patience: meterPatience, Metrics: r.metrics, Log: cfg.Log})
	r.usage = usage.NewReader(streams)
	r.billing = billing.New(billing.Options{Settings: cfg.Billing, Streams: streams, Cluster: r.cluster, Plans: plans, Metrics: r.metrics, Log: cfg.Log})
	r.trail = audit.New(streams, r.metrics, cfg.Log)
	r.calls = async.NewStore(streams, plans, r.metrics, cfg.Log)
	r.owners = account.NewHistory(streams, r.cluster.Namespaces, cfg.Log)
	r.background = append(r.background, r.owners.Run)
	r.operatorRoutes[records.Path] = records.NewServer(streams, cfg.Log)

	r.operatorRoutes[usage.Route], r.operatorRoutes[audit.Route] = r.usage, r.trail
	r.billing.AddTo(r.operatorRoutes)
	r.background = append(r.background, r.logs.Run, r.trail.Trim, r.meter.Run, r.billing.Run)
	r.closers = append(r.closers, streams.Close, r.trail.Close)
	return nil
}

// openStreams runs JetStream in this process, unless the operator has one.
func (s *server) openStreams(r *roles) (*stream.Conn, error) {
	if s.cfg.Streams.URL != "" {
		return s.cfg.Streams.Dial()
	}
	own, err := stream.EmbedIn(s.dir, s.reserve, s.cfg.Log)
	if err != nil {
		return nil, err
	}
	s.jetStream = own
	r.closers = append(r.closers, func() error { own.Close(); return nil })
	return own.Connect(), nil
}
