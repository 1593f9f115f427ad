package role

import (
	"context"
	"time"

	"github.com/tenon-faas/tenon/internal/billing"
	"github.com/tenon-faas/tenon/internal/lifecycle"
	"github.com/tenon-faas/tenon/internal/router"
	"github.com/tenon-faas/tenon/internal/usage"
)

// meterPatience outlasts a restart of storage, which an upgrade brings together with that of the routers.
const meterPatience = time.Minute

type usageParts struct{ billing *billing.Service }

// wireUsage has the leader book usage, and every replica answer for it.
func (c *Controller) wireUsage(p *process, all *controllers) error {
	all.billing = billing.New(billing.Options{
		Settings: c.Billing, Streams: all.streams, Cluster: all.cluster, Plans: c.Policy.Plans, Metrics: p.metrics, Log: c.Log,
	})
	all.operatorRoutes[usage.Route] = usage.NewReader(all.streams)
	all.background = append(all.background, all.billing.Run)
	return nil
}

// startMeter counts a router's calls until stop, which comes after the last of them.
func (r *Router) startMeter(ctx context.Context, p *process) (_ router.Meter, stop func(), err error) {
	conn, err := p.openStreams(r.Streams, r.StreamAddr)
	if err != nil {
		return nil, nil, err
	}
	meter := usage.NewMeter(usage.MeterOptions{Streams: conn, Plans: r.Policy.Plans, Patience: meterPatience, Metrics: p.metrics, Log: r.Log})
	stopMeter := lifecycle.Start(ctx, meter.Run)
	return meter, func() {
		stopMeter()
		_ = conn.Close()
	}, nil
}
