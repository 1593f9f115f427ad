package backup

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/cli/connect"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// consumersOf returns the UID by which its broker knows each MessageQueueTrigger, by the trigger's name.
func consumersOf(ns *corev1.Namespace, objects []*object) map[string]types.UID {
	consumers := map[string]types.UID{}
	for _, obj := range objects {
		if obj.GetKind() == kindQueueTrigger {
			consumers[obj.GetName()] = tenant.Of(ns).ImportedConsumers.Of(obj.GetUID())
		}
	}
	return consumers
}

// importConsumers makes imported queue triggers resume where the exported ones stopped. In a new Kafka consumer group
// they would skip the waiting messages, and with a new JetStream durable they would repeat the whole stream.
func (i *importer) importConsumers(ctx context.Context, diff *tenantDiff) error {
	if len(diff.Consumers) == 0 {
		return nil
	}
	ns := &corev1.Namespace{}
	if err := i.client.Get(ctx, client.ObjectKey{Name: diff.Name}, ns); err != nil {
		return err
	}
	var consumers tenant.ImportedConsumers
	list := &fissionv1.MessageQueueTriggerList{}
	err := connect.Each(ctx, i.client, list, func(trigger *fissionv1.MessageQueueTrigger) {
		consumer := tenant.Of(ns).ImportedConsumers.Of(trigger.UID)
		exported := diff.Consumers[trigger.Name]
		if exported != "" && diff.imported(ns, kindQueueTrigger, trigger.Name) {
			consumer = exported
		}
		if consumer != trigger.UID {
			consumers = consumers.With(trigger.UID, consumer)
		}
	}, client.InNamespace(diff.Name))
	if err != nil {
		return err
	}
	return i.annotate(ctx, ns, tenant.ImportedConsumersAnnotation, string(consumers))
}
