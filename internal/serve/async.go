package serve

import (
	"github.com/tenon-faas/tenon/internal/async"
	"github.com/tenon-faas/tenon/internal/audit"
	"github.com/tenon-faas/tenon/internal/router"
)

type asyncParts struct{ async router.Async }

// wireAsync also makes the audit trail, which the router needs before the console does.
func (s *server) wireAsync(r *roles) {
	r.async = router.Async{Store: async.NewStore(r.streams, s.cfg.Policy.Plans, r.metrics, s.cfg.Log), Trail: audit.New(r.streams, r.metrics, s.cfg.Log)}
	r.operatorRoutes[audit.Route], r.closers = r.async.Trail, append(r.closers, r.async.Trail.Close)
}

func (s *server) wireDelivery(r *roles) {
	courier := async.NewCourier(async.CourierOptions{Store: r.async.Store, Router: r.router, Namespaces: r.cluster.Namespaces, Metrics: r.metrics, Log: s.cfg.Log})
	r.parts, r.triggers = append(r.parts, courier), append(r.triggers, courier.Run)
}
