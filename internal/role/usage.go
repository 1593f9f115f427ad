package role

import (
	"time"

	"github.com/tenon-faas/tenon/internal/billing"
	"github.com/tenon-faas/tenon/internal/stream"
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

func (r *Router) newMeter(p *process, streams *stream.Conn) *usage.Meter {
	return usage.NewMeter(usage.MeterOptions{Streams: streams, Plans: r.Policy.Plans, Patience: meterPatience, Metrics: p.metrics, Log: r.Log})
}
