package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/auth/account"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/internal/cli/connect"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

// inventory is one namespace, with its Fission objects and the findings about them.
type inventory struct {
	*corev1.Namespace
	// tenant and plan are what the namespace has, or would have if it were a tenant.
	tenant   tenant.Tenant
	plan     *plan.Plan
	isTenant bool

	environments []*fissionv1.Environment
	// packages have had their literals removed; see addPackage.
	packages  []*fissionv1.Package
	functions []*fissionv1.Function
	routes    []*fissionv1.HTTPTrigger
	timers    []*fissionv1.TimeTrigger
	watches   []*fissionv1.KubernetesWatchTrigger
	queues    []*fissionv1.MessageQueueTrigger
	canaries  []*fissionv1.CanaryConfig
	// versions and aliases are by the name of their function.
	versions map[string][]*fissionv1.FunctionVersion
	aliases  map[string][]*fissionv1.FunctionAlias
	settings map[string]*tenonv1.FunctionSettings
	// has holds the Kind/name of every object above.
	has map[string]bool
	// broken holds the Kind/name of each object that will not work under Tenon.
	broken map[string]bool

	findings findings
}

func (m *migration) readNamespaces(ctx context.Context) error {
	namespaces, err := connect.All[*corev1.Namespace](ctx, m.cluster, &corev1.NamespaceList{})
	if err != nil {
		return err
	}
	all := map[string]*inventory{}
	m.namespaces = map[string]bool{}
	for _, ns := range namespaces {
		m.namespaces[ns.Name] = true
		if ns.DeletionTimestamp == nil {
			t := tenant.Of(ns)
			all[ns.Name] = &inventory{
				Namespace: ns, tenant: t, plan: m.tenon.plans.Of(t), isTenant: m.tenon.serves(ns),
				settings: map[string]*tenonv1.FunctionSettings{}, has: map[string]bool{}, broken: map[string]bool{},
				versions: map[string][]*fissionv1.FunctionVersion{}, aliases: map[string][]*fissionv1.FunctionAlias{},
			}
		}
	}
	err = errors.Join(
		gather(ctx, m, all, "Environment", &fissionv1.EnvironmentList{},
			func(inv *inventory, o *fissionv1.Environment) { inv.environments = append(inv.environments, o) }),
		gather(ctx, m, all, "Package", &fissionv1.PackageList{}, m.addPackage),
		gather(ctx, m, all, "Function", &fissionv1.FunctionList{},
			func(inv *inventory, o *fissionv1.Function) { inv.functions = append(inv.functions, o) }),
		gather(ctx, m, all, "HTTPTrigger", &fissionv1.HTTPTriggerList{},
			func(inv *inventory, o *fissionv1.HTTPTrigger) { inv.routes = append(inv.routes, o) }),
		gather(ctx, m, all, "TimeTrigger", &fissionv1.TimeTriggerList{},
			func(inv *inventory, o *fissionv1.TimeTrigger) { inv.timers = append(inv.timers, o) }),
		gather(ctx, m, all, "KubernetesWatchTrigger", &fissionv1.KubernetesWatchTriggerList{},
			func(inv *inventory, o *fissionv1.KubernetesWatchTrigger) { inv.watches = append(inv.watches, o) }),
		gather(ctx, m, all, "MessageQueueTrigger", &fissionv1.MessageQueueTriggerList{},
			func(inv *inventory, o *fissionv1.MessageQueueTrigger) { inv.queues = append(inv.queues, o) }),
		gather(ctx, m, all, "CanaryConfig", &fissionv1.CanaryConfigList{},
			func(inv *inventory, o *fissionv1.CanaryConfig) { inv.canaries = append(inv.canaries, o) }),
		gather(ctx, m, all, "FunctionSettings", &tenonv1.FunctionSettingsList{},
			func(inv *inventory, o *tenonv1.FunctionSettings) { inv.settings[o.Name] = o }),
		gather(ctx, m, all, "FunctionVersion", &fissionv1.FunctionVersionList{}, (*inventory).addVersion),
		gather(ctx, m, all, "FunctionAlias", &fissionv1.FunctionAliasList{}, (*inventory).addAlias),
	)
	listed := m.fission.listed()
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if len(all[name].has) > 0 || slices.Contains(listed, name) {
			m.inventories = append(m.inventories, all[name])
		}
	}
	return err
}

// gather lists one kind in all namespaces, and adds each object to the inventory of its namespace.
func gather[T client.Object](
	ctx context.Context, m *migration, all map[string]*inventory, kind string, list client.ObjectList,
	add func(*inventory, T),
) error {
	return connect.Each(ctx, m.cluster, list, func(obj T) {
		if inv := all[obj.GetNamespace()]; inv != nil {
			obj.SetManagedFields(nil)
			inv.has[kind+"/"+obj.GetName()] = true
			add(inv, obj)
		}
	})
}

// addPackage checks a Package's literals and then drops them, because all of a cluster's would not fit in memory.
func (m *migration) addPackage(inv *inventory, pkg *fissionv1.Package) {
	for _, a := range []*fissionv1.Archive{&pkg.Spec.Source, &pkg.Spec.Deployment} {
		if len(a.Literal) > 0 {
			m.checkLiteral(inv, pkg, a.Literal)
			a.URL = "" // the literal wins
			a.Strip()
		}
	}
	inv.packages = append(inv.packages, pkg)
}

func (inv *inventory) addVersion(v *fissionv1.FunctionVersion) {
	inv.versions[v.Spec.FunctionName] = append(inv.versions[v.Spec.FunctionName], v)
}

func (inv *inventory) addAlias(alias *fissionv1.FunctionAlias) {
	inv.aliases[alias.Spec.FunctionName] = append(inv.aliases[alias.Spec.FunctionName], alias)
}

func (inv *inventory) objectsOf(fn *fissionv1.Function) versions.Objects {
	return versions.Objects{
		Function: fn, Settings: inv.settings[fn.Name], Versions: inv.versions[fn.Name], Aliases: inv.aliases[fn.Name],
	}
}

func (m *migration) inventoryOf(name string) *inventory {
	byName := func(inv *inventory, name string) int { return cmp.Compare(inv.Name, name) }
	i, found := slices.BinarySearchFunc(m.inventories, name, byName)
	if !found {
		return nil
	}
	return m.inventories[i]
}

// markBroken records why an object will not work. Every function that needs the object then counts as failing too.
func (inv *inventory) markBroken(check, object, message, fix string) {
	inv.broken[object] = true
	inv.findings.add(fails, check, object, message, fix)
}

func (inv *inventory) works(fn *fissionv1.Function) bool {
	return !inv.broken["Function/"+fn.Name] && (fn.Spec.Executor() == fissionv1.ExecutorContainer ||
		!inv.broken["Environment/"+fn.Spec.Environment.Name] && !inv.broken["Package/"+fn.Spec.Package.PackageRef.Name])
}

func (m *migration) checkTenancy(inv *inventory) {
	add := inv.findings.add
	label := fmt.Sprintf("kubectl label namespace %s %s=true", inv.Name, tenant.Label)
	switch dormant := !m.fission.serves(inv.Name); {
	case m.tenon.reserves(inv.Name):
		add(fails, "tenant", "", "It would not be a tenant.", tenant.ReservedMessage)
	case !inv.isTenant && dormant:
		add(note, "tenant", "", "It would not be a tenant, and Fission does not list it either.", "To serve it: "+label)
	case !inv.isTenant:
		add(fails, "tenant", "", "It would not be a tenant, so nothing in it would run.", label)
	case dormant:
		add(note, "tenant", "", "Fission does not list it, and Tenon will serve it, timers included.", "")
	}
	if err := m.tenon.plans.Check(inv.tenant); err != nil {
		add(fails, "tenant", "", err.Error(), "")
	}
	if inv.tenant.Console && inv.Annotations[account.ProviderAnnotation] == "" {
		add(note, "tenant", "",
			"It is a console's, and records no owner.", "List its owner's provider in console.identity.adopt.")
	}
	counts := map[string]int{
		"Function": len(inv.functions), "Package": len(inv.packages), "HTTPTrigger": len(inv.routes),
		"TimeTrigger": len(inv.timers),
	}
	for _, fn := range inv.functions {
		counts["FunctionVersion"] += len(inv.versions[fn.Name])
		counts["FunctionAlias"] += len(inv.aliases[fn.Name])
	}
	for _, kind := range quota.Kinds() {
		if limit := kind.Limit(inv.plan.Quotas); limit > 0 && int64(counts[kind.Kind]) > limit {
			add(warning, "plan", "",
				fmt.Sprintf("It has %d %s and its plan allows %d, so it could add none.",
					counts[kind.Kind], kind.Words, limit), inv.planFix("quotas."+kind.Setting))
		}
	}
}

// planFix returns the advice for a finding that one setting of the tenant's plan causes.
func (inv *inventory) planFix(setting string) string {
	return fmt.Sprintf("Change plans.%s.%s, or pick another plan with the label %s.",
		inv.tenant.Plan, setting, tenant.PlanLabel)
}
