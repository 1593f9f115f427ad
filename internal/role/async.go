package role

import (
	"github.com/tenon-faas/tenon/internal/async"
	"github.com/tenon-faas/tenon/internal/audit"
	"github.com/tenon-faas/tenon/internal/router"
	"github.com/tenon-faas/tenon/internal/stream"
)

// newAsync has a router store calls by itself, so that it can while no controller leads.
func (r *Router) newAsync(p *process, streams *stream.Conn) router.Async {
	return router.Async{Store: async.NewStore(streams, r.Policy.Plans, p.metrics, r.Log), Trail: audit.New(streams, p.metrics, r.Log)}
}

// wireDelivery has the leader deliver them.
func (c *Controller) wireDelivery(p *process, all *controllers) {
	store := async.NewStore(all.streams, c.Policy.Plans, p.metrics, c.Log)
	courier := async.NewCourier(async.CourierOptions{Store: store, Router: all.calls, Namespaces: all.cluster.Namespaces, Metrics: p.metrics, Log: c.Log})
	all.parts, all.triggers = append(all.parts, courier), append(all.triggers, courier.Run)
}
