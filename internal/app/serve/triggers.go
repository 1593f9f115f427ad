package serve

import (
	"context"

	"github.com/tenon-faas/tenon/internal/call/async"
	"github.com/tenon-faas/tenon/internal/console/deploy"
	"github.com/tenon-faas/tenon/internal/router/canary"
	"github.com/tenon-faas/tenon/internal/router/ingress"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/egress"
	"github.com/tenon-faas/tenon/internal/trigger/queue"
	"github.com/tenon-faas/tenon/internal/trigger/timer"
	"github.com/tenon-faas/tenon/internal/trigger/watch"
)

// wireTriggers makes all that acts for a tenant with no caller. Each follows the tenant together with its routes.
func (s *server) wireTriggers(r *roles) {
	cfg, plans, log := s.cfg, s.cfg.Policy.Plans, s.cfg.Log
	for _, trigger := range []interface {
		tenant.Part
		Run(context.Context)
	}{
		timer.New(timer.Options{Cluster: r.cluster, Router: r.router, Expirer: r.functions, Plans: plans, Metrics: r.metrics, Log: log}),
		deploy.NewJanitor(r.cluster, r.functions),
		async.NewCourier(async.CourierOptions{Store: r.calls, Router: r.router, Namespaces: r.cluster.Namespaces, Metrics: r.metrics, Log: log}),
		queue.New(queue.Options{
			Settings: cfg.Queues, Cluster: r.cluster, Router: r.router, Plans: plans, Metrics: r.metrics, Log: log,
			DeadLetters: r.calls,
			Brokers:     egress.Brokers{Network: r.policies.Dialer, JetStream: cfg.Streams.URL},
		}),
		watch.New(watch.Options{
			Cluster: r.cluster, Router: r.router, Streams: r.streams, Calls: r.calls, Metrics: r.metrics, Log: log,
		}),
		canary.New(canary.Options{Cluster: r.cluster, Routers: r.outcomes, Metrics: r.metrics, Log: log}),
		ingress.New(ingress.Options{Cluster: r.cluster, Log: log}), // which says that there are none
	} {
		r.parts, r.triggers = append(r.parts, trigger), append(r.triggers, trigger.Run)
	}
}
