package wire

import (
	"net/netip"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// ListTenants is the request that is answered with a [HeldTenant] for each tenant that the worker has instances of.
const ListTenants = "GET /tenants"

// HeldTenant says which copy of a [Tenant] a worker has.
type HeldTenant struct {
	// Owner has the pass, so that a worker cannot get one by naming a tenant that it was never given.
	Owner   Owner
	Version int64
}

// Tenant is all that a worker knows of a tenant. It forgets that with the tenant's last instance.
type Tenant struct {
	Name string
	UID  types.UID
	// Version orders the copies of one tenant, which may overtake each other. The worker keeps the highest.
	Version int64
	// Network lists what the tenant's instances may reach.
	Network []plan.Rule
	// APIServer holds the public addresses of the Kubernetes API server.
	APIServer []netip.Addr `json:",omitempty"`
	// Pass lets this one worker call the routers as the tenant.
	Pass string
	// CutOff is set while the tenant may reach nothing, not even the routers.
	CutOff bool `json:",omitempty"`
}
