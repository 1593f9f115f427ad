// Package rbac is the one table of what Tenon's roles may do through the
// Kubernetes API, and why. The chart's RBAC and the tables in docs/operator/permissions.md
// are generated from it, and the roles and `tenon doctor` check a cluster against it.
package rbac

import "github.com/tenon-faas/tenon/internal/base/podnames"

//go:generate go run ./generate ../../../..

// The names that the chart, the roles and the admission policy agree on.
const (
	// TenantRole is the ClusterRole that holds what the controller may do inside a tenant.
	TenantRole = "tenon:tenant"
	// TenantBinding is the RoleBinding to TenantRole that the controller makes in each tenant.
	TenantBinding = "tenon:controller"
	// ControllerAccount is the controller's ServiceAccount, and the one subject of TenantBinding.
	ControllerAccount = "tenon-controller"
	// ConsoleRole is the ClusterRole that holds what the console may do inside one of its tenants.
	ConsoleRole = "tenon:console-tenant"
	// ConsoleBinding is the RoleBinding to ConsoleRole that the controller makes there.
	ConsoleBinding = "tenon:console"
	// ConsoleSecret holds the secrets that a tenant sets through the console.
	ConsoleSecret = "tenon-secrets"
	// FetcherAccount is the ServiceAccount of a tenant's function pods.
	FetcherAccount = "fission-fetcher"
	// BuilderAccount is the ServiceAccount of a tenant's build pods.
	BuilderAccount = "fission-builder"
	// InstancePolicy is the NetworkPolicy around Tenon's pods in each tenant.
	InstancePolicy = "tenon-instances"
	// EgressPolicy is the NetworkPolicy that holds all other pods to a plan that confines egress.
	EgressPolicy = "tenon-egress"
	// PlanLimits is the ResourceQuota, and the LimitRange, of a tenant whose plan has quotas.
	PlanLimits = "tenon-plan"
	// APIService is the API server's Service and EndpointSlice, in the namespace default.
	APIService = "kubernetes"
	// Lease elects the leading controller.
	Lease = "tenon-controller"
	// PlansConfig is the ConfigMap of the operator's plans.
	PlansConfig = "tenon-plans"
	// LastGoodPlans is the ConfigMap with the last plans that were accepted.
	LastGoodPlans = "tenon-plans-last-good"
)

const (
	fission      = "fission.io"
	tenon        = "tenon.dev"
	rbac         = "rbac.authorization.k8s.io"
	networking   = "networking.k8s.io"
	apps         = "apps"
	batch        = "batch"
	discovery    = "discovery.k8s.io"
	coordination = "coordination.k8s.io"
)

// Role is one of Tenon's processes on a cluster.
type Role string

// The roles.
const (
	Controller Role = "controller"
	Router     Role = "router"
	Storage    Role = "storage"
	Console    Role = "console"
)

// Roles returns every role.
func Roles() []Role { return []Role{Controller, Router, Storage, Console} }

// Account returns the name of the role's ServiceAccount, which its Deployment has too.
func (r Role) Account() string { return "tenon-" + string(r) }

// Scope is where a Grant holds.
type Scope int

// The scopes.
const (
	// Cluster is a ClusterRole with a ClusterRoleBinding.
	Cluster Scope = iota
	// Release is a Role with a RoleBinding, in the namespace that Tenon is installed in.
	Release
	// Tenant is a ClusterRole that the controller binds in each tenant.
	Tenant
	// Standby is a Role with a RoleBinding, in the namespace of the standby pods. Without it all works but the
	// standby pool.
	Standby
	// Workers is a Role with a RoleBinding, in the namespace of the workers. Without it all works but those.
	Workers
)

// Grant is one RBAC role. Unless its scope is Tenant, its binding has the same name.
type Grant struct {
	Name  string
	Role  Role
	Scope Scope
	// Binding names the RoleBinding of a grant whose scope is Tenant.
	Binding string
	Rules   []Rule
}

// Rule is an RBAC rule with its reason.
type Rule struct {
	Verbs     []string
	Group     string
	Resources []string
	// Names, if there are any, confine the rule to the objects of those names.
	Names []string
	Why   string
}

// Grants returns the table.
func Grants() []Grant {
	routerPlans := Grant{Name: "tenon:plans", Role: Router, Scope: Release, Rules: []Rule{plansRule()}}
	grants := []Grant{
		controllerGrant(), leaseGrant(), ingressGrant(), standbyGrant(), workersGrant(), TenantGrant(),
		routerGrant(), routerPlans, storageGrant(),
	}
	return append(grants, consoleGrants()...)
}

func of(words ...string) []string { return words }

func controllerGrant() Grant {
	watch := of("list", "watch")
	return Grant{Name: "tenon:controller", Role: Controller, Scope: Cluster, Rules: []Rule{
		{Verbs: watch, Resources: of("namespaces"),
			Why: "Finds the tenants"},
		{Verbs: of("patch"), Resources: of("namespaces/status"),
			Why: "Publishes each tenant's phase as a condition"},
		{Verbs: watch, Group: fission, Resources: of("canaryconfigs", "environments", "functions", "httptriggers",
			"kuberneteswatchtriggers", "messagequeuetriggers", "packages", "timetriggers"),
			Why: "Follows every tenant's objects with one watch per kind"},
		{Verbs: watch, Group: fission, Resources: of("functionaliases", "functionversions"),
			Why: "Runs the versions that calls ask for"},
		{Verbs: watch, Group: tenon, Resources: of("functionsettings"),
			Why: "Gives each function its variables and memory, and knows when it expires"},
		{Verbs: watch, Group: tenon, Resources: of("apikeys"),
			Why: "Notices the keys that a deleted namespace has left to a new one of its name"},
		{Verbs: watch, Resources: of("pods"),
			Why: "Follows its instances, adopts them after a restart, counts a tenant's pods for its quota, " +
				"finds the routers and the workers, and notices a tenant with pods of its own"},
		{Verbs: of("create", "patch"), Resources: of("events"),
			Why: "Warns in namespaces that are not tenants yet, and where its binding cannot be made"},
		{Verbs: watch, Group: networking, Resources: of("ingresses"),
			Why: "Notices that a trigger's Ingress is changed or gone, " +
				"and which hosts are the operator's or another application's"},
		{Verbs: watch, Resources: of("serviceaccounts"), Names: of(FetcherAccount, BuilderAccount),
			Why: "Notices that a tenant's account is gone"},
		{Verbs: watch, Group: networking, Resources: of("networkpolicies"),
			Why: "Notices that a tenant's policy is changed or gone, or that another would let a suspended tenant out"},
		{Verbs: watch, Resources: of("limitranges", "resourcequotas"), Names: of(PlanLimits),
			Why: "Notices that a tenant's limits are changed or gone, or that its use is miscounted"},
		{Verbs: watch, Resources: of("services"), Names: of(APIService),
			Why: "Learns the address of the API server's Service, which is no part of the internet"},
		{Verbs: watch, Group: discovery, Resources: of("endpointslices"), Names: of(APIService),
			Why: "Learns the addresses behind that Service"},
		{Verbs: watch, Group: rbac, Resources: of("rolebindings"), Names: of(TenantBinding, ConsoleBinding),
			Why: "Notices that its binding, or the console's, is changed or gone"},
		{Verbs: of("create"), Group: rbac, Resources: of("rolebindings"),
			Why: "Makes those bindings in a new tenant"},
		{Verbs: of("get", "update", "delete"), Group: rbac, Resources: of("rolebindings"),
			Names: of(TenantBinding, ConsoleBinding),
			Why:   "Repairs them, and gives them up when a tenant is removed"},
		{Verbs: of("bind"), Group: rbac, Resources: of("clusterroles"), Names: of(TenantRole, ConsoleRole),
			Why: "Binds those roles without holding their rules in all namespaces"},
	}}
}

// leaseGrant must not be named like TenantBinding: the controller may delete a
// RoleBinding of that name in any namespace that is not a tenant.
func leaseGrant() Grant {
	return Grant{Name: "tenon:leader", Role: Controller, Scope: Release, Rules: []Rule{
		{Verbs: of("create"), Group: coordination, Resources: of("leases"),
			Why: "Starts the first election of a leader"},
		{Verbs: of("get", "update"), Group: coordination, Resources: of("leases"), Names: of(Lease),
			Why: "Takes the lead, and keeps it"},
		plansRule(),
		{Verbs: of("patch"), Resources: of("configmaps"), Names: of(LastGoodPlans),
			Why: "Keeps the last plans that it accepted, for roles that start while the operator's are bad"},
	}}
}

func ingressGrant() Grant {
	return Grant{Name: "tenon:ingresses", Role: Controller, Scope: Release, Rules: []Rule{
		{Verbs: of("create", "patch", "delete"), Group: networking, Resources: of("ingresses"),
			Why: "Keeps an Ingress for each HTTPTrigger that asks for one"},
	}}
}

func standbyGrant() Grant {
	return Grant{Name: "tenon:standby", Role: Controller, Scope: Standby, Rules: []Rule{
		{Verbs: of("create"), Group: networking, Resources: of("networkpolicies"),
			Why: "Gives the standby pods the way out of the plan standard, before the first one starts"},
		{Verbs: of("get", "update"), Group: networking, Resources: of("networkpolicies"), Names: of(InstancePolicy),
			Why: "Keeps that policy in step with the plan"},
		{Verbs: of("create", "patch", "delete"), Resources: of("pods"),
			Why: "Starts standby instances, records in labels what each comes to run, and stops them"},
		{Verbs: of("get"), Resources: of("pods/log"),
			Why: "Keeps what functions print there"},
	}}
}

// workersGrant holds nothing that makes or changes a pod, since pods in that namespace may be privileged.
func workersGrant() Grant {
	return Grant{Name: "tenon:workers", Role: Controller, Scope: Workers, Rules: []Rule{
		{Verbs: of("list", "watch"), Group: apps, Resources: of("deployments"),
			Why: "Learns which languages have workers, and when those are being rolled out"},
		{Verbs: of("update"), Group: apps, Resources: of("deployments/scale"),
			Why: "Makes the number of workers follow demand"},
		{Verbs: of("list", "watch", "patch"), Resources: of("secrets"), Names: of(podnames.WorkerSecret),
			Why: "Gives the workers the CA's certificate and their key"},
		{Verbs: of("create"), Group: networking, Resources: of("networkpolicies"),
			Why: "Gives the workers the way out of the plans that use them"},
		{Verbs: of("get", "update"), Group: networking, Resources: of("networkpolicies"), Names: of(InstancePolicy),
			Why: "Keeps that policy in step with the plans"},
	}}
}

func plansRule() Rule {
	return Rule{Verbs: of("list", "watch"), Resources: of("configmaps"), Names: of(PlansConfig, LastGoodPlans),
		Why: "Follows the plans"}
}

// TenantGrant returns what the controller may do inside a tenant.
func TenantGrant() Grant {
	return Grant{Name: TenantRole, Role: Controller, Scope: Tenant, Binding: TenantBinding, Rules: []Rule{
		{Verbs: of("patch"), Resources: of("namespaces"),
			Why: "Suspends or resumes the tenant, or changes its plan, when the operator asks. " +
				"A RoleBinding reaches only its own Namespace"},
		{Verbs: of("delete"), Resources: of("namespaces"),
			Why: "Deletes a tenant that the console made, when the operator asks"},
		{Verbs: of("create"), Resources: of("serviceaccounts"),
			Why: "Makes the two accounts that its pods run as"},
		{Verbs: of("create"), Group: networking, Resources: of("networkpolicies"),
			Why: "Isolates its pods before the first one starts"},
		{Verbs: of("get", "update", "delete"), Group: networking, Resources: of("networkpolicies"),
			Names: of(InstancePolicy, EgressPolicy),
			Why:   "Keeps those policies in step with the plan, and deletes them when the tenant is removed"},
		{Verbs: of("get", "patch"), Group: networking, Resources: of("networkpolicies"),
			Why: "Parks the egress rules of its other policies while it is suspended, and puts them back"},
		{Verbs: of("create"), Resources: of("limitranges", "resourcequotas"),
			Why: "Sets the limits of a plan that has quotas"},
		{Verbs: of("get", "update", "delete"), Resources: of("limitranges", "resourcequotas"), Names: of(PlanLimits),
			Why: "Keeps them in step with the plan, and deletes them when the tenant is removed"},
		{Verbs: of("update"), Resources: of("resourcequotas/status"), Names: of(PlanLimits),
			Why: "Makes the quota bind at once, and gives back what failed creates have used up"},
		{Verbs: of("create", "patch", "delete"), Resources: of("pods"),
			Why: "Starts instances, records in labels what each runs, and stops them"},
		{Verbs: of("get"), Resources: of("pods/log"),
			Why: "Keeps what functions print, and tells an owner why a runtime could not load the code"},
		{Verbs: of("list", "watch"), Resources: of("secrets", "configmaps"),
			Why: "Hands a function those that it names, and notices when they change"},
		{Verbs: of("create"), Group: fission, Resources: of("packages"),
			Why: "Makes the Package of a published version, if that is missing"},
		{Verbs: of("get", "patch"), Group: fission, Resources: of("packages"),
			Why: "Reads code, which its cache leaves out, and writes the result of a build"},
		{Verbs: of("patch"), Group: fission, Resources: of("functions"),
			Why: "Points a function at its package's new version after a build or an edit, and publishes versions"},
		{Verbs: of("patch"), Group: fission, Resources: of("functions/status", "httptriggers/status",
			"kuberneteswatchtriggers/status", "messagequeuetriggers/status", "timetriggers/status"),
			Why: "Says whether each is ready, and why not, and records a timer's runs"},
		{Verbs: of("patch"), Group: fission, Resources: of("canaryconfigs", "httptriggers"),
			Why: "Moves a canary's weights, and writes its status"},
		{Verbs: of("get", "list", "patch", "delete"), Group: fission, Resources: of("canaryconfigs", "functionaliases"),
			Why: "Moves an alias's weight, ends a roll-out, and deletes the stages of a function that is gone"},
		{Verbs: of("list", "watch"), Resources: of("pods", "replicationcontrollers", "services"),
			Why: "Follows those that a watch trigger asks for"},
		{Verbs: of("list", "watch"), Group: batch, Resources: of("jobs"),
			Why: "Does the same for Jobs"},
		{Verbs: of("get", "list", "delete"), Group: fission,
			Resources: of("functions", "httptriggers", "packages", "timetriggers"),
			Why:       "Deletes a function whose time to live is over, and what belongs to it"},
		{Verbs: of("get", "list", "patch", "delete"), Group: tenon, Resources: of("functionsettings"),
			Why: "Checks that time once more, ends it for a create that was cut short, and deletes the settings too"},
		{Verbs: of("update"), Group: tenon, Resources: of("functionsettings"),
			Why: "Moves the revisions and variables of an earlier release into versions"},
		{Verbs: of("get"), Group: fission, Resources: of("environments"),
			Why: "Reads a function whole before it does so"},
		{Verbs: of("get", "list", "create", "patch", "delete"), Group: fission, Resources: of("functionversions"),
			Why: "Makes the versions that spec.versioning asks for, and deletes those that are no longer kept"},
		{Verbs: of("list"), Group: fission, Resources: of("kuberneteswatchtriggers", "messagequeuetriggers"),
			Why: "Checks first that no trigger names such a version"},
		{Verbs: of("patch"), Group: fission, Resources: of("functionaliases/status"),
			Why: "Says which version each alias has, and which it has had"},
	}}
}

func routerGrant() Grant {
	watch := of("list", "watch")
	return Grant{Name: "tenon:router", Role: Router, Scope: Cluster, Rules: []Rule{
		{Verbs: watch, Resources: of("namespaces"),
			Why: "Learns which tenants are served"},
		{Verbs: watch, Group: fission, Resources: of("functionaliases", "functions", "functionversions",
			"httptriggers"),
			Why: "Builds the route tables"},
		{Verbs: watch, Group: tenon, Resources: of("functionsettings"),
			Why: "Knows which functions are private"},
		{Verbs: watch, Group: tenon, Resources: of("apikeys"),
			Why: "Checks a caller's API key against its hash"},
		{Verbs: watch, Resources: of("pods"),
			Why: "Finds warm instances, and knows a calling function or worker by its address"},
	}}
}

func storageGrant() Grant {
	watch := of("list", "watch")
	return Grant{Name: "tenon:storage", Role: Storage, Scope: Cluster, Rules: []Rule{
		{Verbs: watch, Group: fission, Resources: of("functionversions", "packages"),
			Why: "Keeps the archives that a Package or a version in any namespace names"},
		{Verbs: watch, Group: tenon, Resources: of("functionsettings"),
			Why: "Keeps those of revisions that have yet to become versions"},
	}}
}
