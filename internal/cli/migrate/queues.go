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
	for _, s := range m.spaces {
		for _, trigger := range s.queues {
			m.checkQueue(s, trigger, connectors[trigger.UID])
		}
	}
	return err
}

func (m *migration) checkQueue(s *space, trigger *fissionv1.MessageQueueTrigger, connector bool) {
	object := "MessageQueueTrigger/" + trigger.Name
	// Before Tenon is installed, a finding of its own says to give it Fission's brokers.
	brokers := m.tenon.kafka || m.tenon.namespace == "" && m.fission.components[kafka] != nil
	verdict := queue.Assess(trigger, m.tenon.plans.All(), s.plan, brokers)
	runs := !verdict.Warn || verdict.Ready
	switch {
	case !runs:
		s.breaksFor("queues", object, verdict.Message)
	case verdict.Warn:
		s.findings.add(note, "queues", object, verdict.Message, "")
	}
	if runs && s.checkTargets(object, trigger.Spec.FunctionReference) {
		m.checkBrokers(s, trigger)
	}
	remove := fmt.Sprintf("kubectl delete -n %s --ignore-not-found scaledobject,deployment %s", s.Name, trigger.Name)
	switch {
	case connector && runs:
		s.findings.add(fails, "queues", object, "Its KEDA connector is still there. It would take messages from Tenon, and fail them once Fission's executor has stopped.",
			"Just before you stop Fission: "+remove)
	case connector:
		s.findings.add(warning, "queues", object, "Its KEDA connector is still there, and calls Fission's router. It would fail every message once Fission's executor has stopped.",
			"Point its HTTP_ENDPOINT at an HTTPTrigger on Tenon's router, or: "+remove)
	}
}

// checkBrokers goes by the trigger's metadata. Brokers that its Secret names are not seen.
func (m *migration) checkBrokers(s *space, trigger *fissionv1.MessageQueueTrigger) {
	for _, key := range slices.Sorted(maps.Keys(trigger.Spec.Metadata)) {
		if !slices.Contains([]string{"bootstrapservers", "brokerlist", "natsserver"}, strings.ToLower(strings.ReplaceAll(key, "_", ""))) {
			continue
		}
		for _, a := range addressesIn(trigger.Spec.Metadata[key], true) {
			why, fix := "which the plan "+s.tenant.Plan+" does not list", s.anotherPlan("queues.brokers")
			if slices.Contains(s.plan.Queues.Brokers, plan.ByNetwork) {
				why, fix = m.blocked(s, a)
			}
			if why != "" && s.plan.Queues.Lists(a.String()) == plan.Unlisted {
				s.findings.add(fails, "egress", "MessageQueueTrigger/"+trigger.Name, fmt.Sprintf("Its broker is %s, %s.", a, why), fix)
			}
		}
	}
}
