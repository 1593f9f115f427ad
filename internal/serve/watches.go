package serve

import (
	"github.com/tenon-faas/tenon/internal/trigger/canary"
	"github.com/tenon-faas/tenon/internal/trigger/ingress"
	"github.com/tenon-faas/tenon/internal/trigger/watch"
)

type canaryParts struct{ outcomes *canary.Counter }

func (*server) wireOutcomes(r *roles) { r.outcomes = &canary.Counter{} }

func (s *server) wireWatches(r *roles) {
	log := s.cfg.Log
	watches := watch.New(watch.Options{Cluster: r.cluster, Router: r.router, Metrics: r.metrics, Log: log})
	canaries := canary.New(canary.Options{Cluster: r.cluster, Routers: r.outcomes, Metrics: r.metrics, Log: log})
	ingresses := ingress.New(ingress.Options{Cluster: r.cluster, Log: log}) // which says that there are none
	r.parts = append(r.parts, watches, canaries, ingresses)
	r.triggers = append(r.triggers, watches.Run, canaries.Run, ingresses.Run)
}
