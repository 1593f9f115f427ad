package migrate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/cli/connect"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/internal/trigger/queue"
)

func (m *migration) checkQueues(ctx context.Context) error {
	// Fission gives each trigger of the kind keda a Deployment, which KEDA scales.
	connectors := map[types.UID]bool{}
	err := connect.Each(ctx, m.cluster, &appsv1.DeploymentList{}, func(d *appsv1.Deployment) {
		for _, owner := range d.OwnerReferences {
			if owner.Kind == "MessageQueueTrigger" && owner.Name == d.Name {
				connectors[owner.UID] = true
			}
		}
	})
	for _, inv := range m.inventories {
		for _, trigger := range inv.queues {
			m.checkQueue(inv, trigger, connectors[trigger.UID])
		}
	}
	return err
}

func (m *migration) checkQueue(inv *inventory, trigger *fissionv1.MessageQueueTrigger, connector bool) {
	object := "MessageQueueTrigger/" + trigger.Name
	// Before Tenon is installed, assume that it will get Fission's brokers. checkInstallations tells the operator so.
	brokers := m.tenon.kafka || m.tenon.namespace == "" && m.fission.components[kafka] != nil
	verdict := queue.Assess(trigger, m.tenon.plans.All(), inv.plan, brokers)
	runs := !verdict.Warn || verdict.Ready
	switch {
	case !runs:
		inv.markBrokenByEach("queues", object, verdict.Message)
	case verdict.Warn:
		inv.findings.add(note, "queues", object, verdict.Message, "")
	}
	if runs && inv.checkTargets(object, trigger.Spec.FunctionReference) {
		m.checkBrokers(inv, trigger)
	}
	remove := fmt.Sprintf("kubectl delete -n %s --ignore-not-found scaledobject,deployment %s", inv.Name, trigger.Name)
	switch {
	case connector && runs:
		inv.findings.add(fails, "queues", object, "Its KEDA connector is still there. "+
			"It would take messages from Tenon, and fail them once Fission's executor has stopped.",
			"Just before you stop Fission: "+remove)
	case connector:
		inv.findings.add(warning, "queues", object, "Its KEDA connector is still there, and calls Fission's router. "+
			"It would fail every message once Fission's executor has stopped.",
			"Point its HTTP_ENDPOINT at an HTTPTrigger on Tenon's router, or: "+remove)
	}
}

// checkBrokers checks the brokers in a trigger's metadata against its plan. It does not read the trigger's Secret.
func (m *migration) checkBrokers(inv *inventory, trigger *fissionv1.MessageQueueTrigger) {
	for _, key := range slices.Sorted(maps.Keys(trigger.Spec.Metadata)) {
		setting := strings.ToLower(strings.ReplaceAll(key, "_", ""))
		if !slices.Contains([]string{"bootstrapservers", "brokerlist", "natsserver"}, setting) {
			continue
		}
		for _, a := range addressesIn(trigger.Spec.Metadata[key], true) {
			why := "which the plan " + inv.tenant.Plan + " does not list"
			fix := inv.planFix("queues.brokers")
			if slices.Contains(inv.plan.Queues.Brokers, plan.ByNetwork) {
				why, fix = m.blocked(inv, a)
			}
			if why != "" && inv.plan.Queues.Lists(a.String()) == plan.Unlisted {
				inv.findings.add(fails, "egress",
					"MessageQueueTrigger/"+trigger.Name, fmt.Sprintf("Its broker is %s, %s.", a, why), fix)
			}
		}
	}
}
