package app

import (
	"net/http"

	"github.com/tenon-faas/tenon/internal/console/admin"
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
// a view of the tenants that works without it.
func NewOperatorAPI(compute *Compute, tenants admin.Tenants) OperatorAPI {
	shared := compute.opts
	routes := admin.Routes{usage.Route: shared.Records.Usage, audit.Route: shared.Records.Audit}
	compute.billing.AddTo(routes)
	steering := admin.Editor{
		Client: shared.Cluster.Client, Tenants: tenants, Plans: shared.Plans,
		Record: shared.Records.Audit.RecordOperator,
	}
	steering.AddTo(routes)
	pages := admin.OperatorAPI{
		Editor: steering, Namespaces: shared.Cluster.Namespaces, Instances: compute.Executor, Metrics: shared.Metrics,
		Usage: compute.billing,
	}
	return OperatorAPI{Routes: routes, Pages: pages.Handler()}
}
