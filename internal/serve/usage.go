package serve

import (
	"time"

	"github.com/tenon-faas/tenon/internal/billing"
	"github.com/tenon-faas/tenon/internal/usage"
)

// meterPatience is spent only if the operator's own NATS is away when Tenon stops.
const meterPatience = 5 * time.Second

type usageParts struct {
	meter   *usage.Meter
	usage   *usage.Reader
	billing *billing.Service
}

func (s *server) wireUsage(r *roles) error {
	plans := s.cfg.Policy.Plans
	r.meter = usage.NewMeter(usage.MeterOptions{Streams: r.streams, Plans: plans, Patience: meterPatience, Metrics: r.metrics, Log: s.cfg.Log})
	r.usage = usage.NewReader(r.streams)
	r.billing = billing.New(billing.Options{Settings: s.cfg.Billing, Streams: r.streams, Cluster: r.cluster, Plans: plans, Metrics: r.metrics, Log: s.cfg.Log})
	r.operatorRoutes[usage.Route] = r.usage
	r.background = append(r.background, r.meter.Run, r.billing.Run)
	return nil
}
