package app

import (
	"net/http"

	"github.com/tenon-faas/tenon/internal/console/admin"
	"github.com/tenon-faas/tenon/internal/executor/worker"
	"github.com/tenon-faas/tenon/internal/record/audit"
	"github.com/tenon-faas/tenon/internal/record/usage"
)

// OperatorAPI is what the operator can ask of the controllers.
type OperatorAPI struct {
	// Routes go on the admin listener, behind the operator's token.
	Routes admin.Routes
	// Pages answers the requests of the operator's pages in the console, which has checked the session.
	Pages http.Handler
}

// NewOperatorAPI constructs the operator's API. tenants is the registry, or on a replica that may not lead yet,
// a view of the tenants that works without it. leads reports whether the process leads.
func NewOperatorAPI(compute *Compute, tenants admin.Tenants, leads func() bool) OperatorAPI {
	shared := compute.opts
	workers := admin.Workers(func() ([]admin.WorkerGroup, bool) {
		if shared.Fleet == nil {
			return nil, true
		}
		return describeWorkers(shared.Fleet()), leads()
	})
	routes := admin.Routes{
		usage.Route: shared.Records.Usage, audit.Route: shared.Records.Audit, admin.WorkersRoute: workers,
	}
	compute.billing.AddTo(routes)
	steering := admin.Editor{
		Client: shared.Cluster.Client, Tenants: tenants, Plans: shared.Plans,
		Record: shared.Records.Audit.RecordOperator,
	}
	steering.AddTo(routes)
	pages := admin.OperatorAPI{
		Editor: steering, Namespaces: shared.Cluster.Namespaces, Instances: compute.Executor, Metrics: shared.Metrics,
		Usage: compute.billing, Workers: workers,
	}
	return OperatorAPI{Routes: routes, Pages: pages.Handler()}
}

// describeWorkers converts the fleet's snapshot for the console, which may not import the executor.
func describeWorkers(snapshot worker.Snapshot) (groups []admin.WorkerGroup) {
	for _, g := range snapshot {
		group := admin.WorkerGroup{
			Language: string(g.Language), Functions: g.Functions, Waiting: g.Waiting, Fallbacks: g.Fallbacks,
			Workers: []admin.Worker{},
		}
		for _, w := range g.Workers {
			group.Workers = append(group.Workers, admin.Worker{
				Name: w.Name, Node: w.Node, CreatedAt: w.CreatedAt, State: string(w.State), Problem: w.Problem,
				Instances: w.Status.Instances, MaxInstances: w.Status.MaxInstances, Paused: w.Status.Paused,
				Memory: w.Status.Memory, MaxMemory: w.Status.MaxMemory,
			})
		}
		groups = append(groups, group)
	}
	return groups
}
