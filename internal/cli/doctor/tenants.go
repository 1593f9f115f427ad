package doctor

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenon-faas/tenon/internal/cli"
	"github.com/tenon-faas/tenon/internal/tenant"
)

func (d *doctor) checkTenants(ctx context.Context) ([]finding, error) {
	var list corev1.NamespaceList
	if err := d.client.List(ctx, &list); err != nil {
		return nil, err
	}
	return []finding{d.judgeTenants(list.Items)}, nil
}

func (d *doctor) judgeTenants(namespaces []corev1.Namespace) finding {
	var active int
	var names, problems []string
	for _, ns := range namespaces {
		switch tenant.PhaseOf(&ns) {
		case tenant.Active:
			active++
		case tenant.Failed:
			names = append(names, ns.Name)
			for _, c := range ns.Status.Conditions {
				if c.Type == tenant.ConditionType {
					problems = append(problems, ns.Name+": "+c.Message)
				}
			}
		}
	}
	if len(names) == 0 {
		return passed.finding("%s active, and none failed.", cli.Counted(active, "tenant"))
	}
	return failed.finding("%s failed:", cli.Counted(len(names), "tenant")).with(problems...).
		fix("Remove the cause, and a tenant recovers by itself. Its Events say more:",
			d.kubectl("get", "events", "-n", names[0]))
}
