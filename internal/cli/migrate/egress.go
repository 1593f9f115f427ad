package migrate

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/router/routing"
	"github.com/tenon-faas/tenon/internal/tenant/egress"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// podFields are the fields of a podspec or a container that hold settings, or name a ConfigMap that does.
type podFields struct {
	Containers []podFields
	Args       []string
	Env        []struct {
		Name, Value string
		ValueFrom   struct{ ConfigMapKeyRef struct{ Name string } }
	}
	EnvFrom []struct{ ConfigMapRef struct{ Name string } }
	Volumes []struct{ ConfigMap struct{ Name string } }
}

// checkEgress looks for addresses that a tenant's plan blocks, in the variables and ConfigMaps that functions get.
func (m *migration) checkEgress(ctx context.Context) error {
	for _, inv := range m.inventories {
		used := map[string]bool{}
		for _, env := range inv.environments {
			m.checkVariables(inv, "Environment/"+env.Name, used, env.Spec.Runtime.Container, env.Spec.Runtime.PodSpec,
				env.Spec.Builder.Container, env.Spec.Builder.PodSpec)
		}
		for _, fn := range inv.functions {
			m.checkVariables(inv, "Function/"+fn.Name, used, fn.Spec.PodSpec)
			for _, ref := range fn.Spec.ConfigMaps {
				used[ref.Name] = true
			}
		}
		for _, name := range slices.Sorted(maps.Keys(used)) {
			if len(validation.IsDNS1123Subdomain(name)) > 0 {
				continue
			}
			var settings corev1.ConfigMap
			key := client.ObjectKey{Namespace: inv.Name, Name: name}
			if err := m.cluster.Get(ctx, key, &settings); client.IgnoreNotFound(err) != nil {
				return err
			}
			for _, key := range slices.Sorted(maps.Keys(settings.Data)) {
				m.checkAddresses(inv, "ConfigMap/"+name, "Its key "+key, settings.Data[key], true)
			}
		}
	}
	return nil
}

// checkVariables checks the addresses in the specs' arguments and variables, and adds the specs' ConfigMaps to used.
func (m *migration) checkVariables(
	inv *inventory, object string, used map[string]bool, specs ...*runtime.RawExtension,
) {
	for _, raw := range specs {
		var spec podFields
		if raw == nil || json.Unmarshal(raw.Raw, &spec) != nil { // checkObjects reports a spec that does not decode
			continue
		}
		for _, volume := range spec.Volumes {
			used[volume.ConfigMap.Name] = true
		}
		for _, container := range append(spec.Containers, spec) {
			m.checkAddresses(inv, object, "An argument", strings.Join(container.Args, " "), true)
			for _, v := range container.Env {
				used[v.ValueFrom.ConfigMapKeyRef.Name] = true
				m.checkAddresses(inv, object, "Its variable "+v.Name, v.Value, true)
			}
			for _, from := range container.EnvFrom {
				used[from.ConfigMapRef.Name] = true
			}
		}
	}
}

// checkAddresses warns of each blocked address in text. It is only a warning, because an address in a text does not
// prove that a function connects to it.
func (m *migration) checkAddresses(inv *inventory, object, where, text string, bare bool) {
	for _, a := range addressesIn(text, bare) {
		if why, fix := m.blocked(inv, a); why != "" {
			inv.findings.add(warning, "egress", object, fmt.Sprintf("%s names %s, %s.", where, a, why), fix)
		}
	}
}

// blocked says why a function of inv could not reach an address, and how to fix that. why is "" if it could.
func (m *migration) blocked(inv *inventory, a address) (why, fix string) {
	// Names are not resolved. These two addresses stand in for any private and any public host; nothing is dialled.
	private, public := netip.MustParseAddr("10.255.255.254"), netip.MustParseAddr("203.0.113.1")
	service, namespace, inCluster := m.serviceOf(a.host)
	addr, err := netip.ParseAddr(a.host)
	privateSuffixes := []string{".internal", ".local", ".lan", ".corp", ".home.arpa"}
	hasSuffix := func(suffix string) bool { return strings.HasSuffix(a.host, suffix) }
	switch {
	case addr.IsLoopback(), addr.IsUnspecified(), a.host == "localhost":
		return "", ""
	case err == nil:
	case service == router && (namespace == "fission" || namespace == m.fission.namespace):
		return m.blockedAtRouter(inv, namespace, a.path)
	case inCluster && namespace == m.fission.namespace:
		return "which goes with Fission", ""
	case inCluster && namespace == inv.Name, !strings.Contains(a.host, "."):
		return "", ""
	case inCluster, slices.ContainsFunc(privateSuffixes, hasSuffix):
		addr = private
	default:
		addr = public
	}
	widest := egress.Rules{Allowed: []plan.Rule{{Zone: plan.Internet}, {Zone: plan.Private}}}
	if widest.Check(netip.AddrPortFrom(addr, 1), nil) != nil {
		return "which is link-local or reserved, and no plan opens that",
			"Give the function its credentials in a Secret, if it asks a cloud's metadata service for them."
	}
	rules := slices.Clone(inv.plan.Network)
	for i := range rules {
		if a.port == 0 {
			rules[i].Ports = nil
		}
	}
	switch {
	case egress.Rules{Allowed: rules}.Check(netip.AddrPortFrom(addr, a.port), nil) == nil:
		return "", ""
	case err != nil && slices.ContainsFunc(rules, func(r plan.Rule) bool { return r.Range.IsValid() }):
		return "which the plan " + inv.tenant.Plan + " blocks unless it lies in one of its ranges",
			inv.planFix("network")
	}
	return "which the plan " + inv.tenant.Plan + " blocks", inv.planFix("network")
}

// serviceOf recognises the names that a cluster's DNS gives a Service of a named namespace.
func (m *migration) serviceOf(host string) (service, namespace string, ok bool) {
	labels := strings.Split(host, ".")
	if at := slices.Index(labels, "svc"); at >= 2 {
		return labels[at-2], labels[at-1], true
	}
	if len(labels) == 2 && (m.namespaces[labels[1]] || host == "router.fission") {
		return labels[0], labels[1], true
	}
	return "", "", false
}

func (m *migration) blockedAtRouter(inv *inventory, namespace, path string) (why, fix string) {
	if namespace != "fission" {
		return "which goes with Fission", "Write router.fission, which leads to Tenon's router in every function's pod."
	}
	rest, byName := strings.CutPrefix(path, routing.InternalPath+"/")
	first, _, _ := strings.Cut(rest, "/")
	if other := m.inventoryOf(first); byName && other != nil && other != inv && !inv.has["Function/"+first] {
		return "to call a function of the namespace " + first + " by name, which only that tenant may",
			"Call it through an HTTPTrigger."
	}
	return "", ""
}
