package serve

import (
	"github.com/tenon-faas/tenon/internal/admin"
	"github.com/tenon-faas/tenon/internal/operator"
	"github.com/tenon-faas/tenon/internal/web"
)

// wireOperator adds the operator's routes, and puts the pages in front of the console.
func (s *server) wireOperator(r *roles) {
	steering := admin.Steering{Client: r.cluster.Client, Tenants: r.registry, Plans: s.cfg.Policy.Plans, Record: r.console.Audit.RecordOperator}
	steering.AddTo(r.operatorRoutes)
	desk := operator.Desk{Steering: steering, Namespaces: r.cluster.Namespaces, Instances: r.executor, Metrics: r.metrics}
	r.site = web.New(web.Options{Console: r.console, Desk: desk.Handler(), Demo: s.cfg.Console.Demo(s.listeners.console.Addr()), OperatorToken: s.token})
}
