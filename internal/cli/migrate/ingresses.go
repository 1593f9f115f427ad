package migrate

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/cli"
	"github.com/tenon-faas/tenon/internal/cli/connect"
	"github.com/tenon-faas/tenon/internal/router/ingress"
)

func (m *migration) checkIngresses(ctx context.Context) error {
	class := flagOf(m.tenon.roles[rbac.Controller], "ingress-class")
	others, err := connect.All[*networkingv1.Ingress](ctx, m.cluster, &networkingv1.IngressList{})
	if err != nil {
		return err
	}
	others = slices.DeleteFunc(others, func(i *networkingv1.Ingress) bool { return i.Namespace == m.tenon.namespace })
	policy := ingress.Policy{Domain: m.tenon.domain, Class: class}.WithForeignIngresses(others)
	holders := map[string]*inventory{}
	for _, inv := range m.inventories {
		for _, trigger := range inv.routes {
			object := "HTTPTrigger/" + trigger.Name
			if !trigger.Spec.CreateIngress || inv.broken[object] {
				continue
			}
			policy.Plan = inv.plan
			notes, refusal := ingress.Preview(trigger, policy)
			if refusal != nil {
				inv.findings.add(fails, "ingress", object, "It would get no Ingress: "+refusal.Error(), "")
				continue
			}
			for _, text := range notes {
				inv.findings.add(warning, "ingress", object, "Its Ingress would differ: "+text, "")
			}
			host := ingressHost(&trigger.Spec)
			holders[host] = cmp.Or(holders[host], inv)
			if holders[host] != inv && host != "" && !slices.Contains(inv.plan.Ingress.Hosts, host) {
				inv.findings.add(fails, "ingress", object,
					fmt.Sprintf("The namespace %s has an Ingress for %s too, and only one of them would keep the host.",
						holders[host].Name, host),
					"To let them share it, name the host in their plans' ingress.hosts.")
			}
		}
	}
	return m.checkOldIngresses(ctx)
}

// ingressHost returns the host of a trigger's Ingress, or "" if the Ingress is for every host.
func ingressHost(spec *fissionv1.HTTPTriggerSpec) string {
	if config := spec.IngressConfig; config.Path != "" && config.Host != "" && config.Host != "*" {
		return config.Host
	}
	return spec.Host
}

func (m *migration) checkOldIngresses(ctx context.Context) error {
	namespace := cmp.Or(m.fission.namespace, "fission")
	old, err := connect.All[*networkingv1.Ingress](ctx, m.cluster, &networkingv1.IngressList{},
		client.InNamespace(namespace), client.HasLabels{"triggerName", "triggerNamespace"})
	old = slices.DeleteFunc(old, func(i *networkingv1.Ingress) bool { return i.Labels[ingress.TenantLabel] != "" })
	if len(old) > 0 {
		m.findings.add(warning, "ingress", "",
			fmt.Sprintf("Fission has made an Ingress to its own router for %s. Uninstalling it leaves those, "+
				"and they keep Tenon's from taking over.", cli.Counted(len(old), "trigger")),
			fmt.Sprintf("When you move the traffic: kubectl delete -n %s ingress -l 'triggerName,!%s'",
				namespace, ingress.TenantLabel))
	}
	return err
}
