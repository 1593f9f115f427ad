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

// consumersOf returns, by queue trigger, the UID that its broker knows it by.
func consumersOf(ns *corev1.Namespace, objects []*object) map[string]types.UID {
	consumers := map[string]types.UID{}
	for _, obj := range objects {
		if obj.GetKind() == kindQueueTrigger {
			consumers[obj.GetName()] = tenant.Of(ns).ImportedConsumers.Of(obj.GetUID())
		}
	}
	return consumers
}

// carryConsumers has imported queue triggers go on where the exported ones were. In a new consumer group they
// would skip the messages that wait, and with a new durable repeat all that the stream has.
func (i *importer) carryConsumers(ctx context.Context, v *survey) error {
	if len(v.Consumers) == 0 {
		return nil
	}
	ns := &corev1.Namespace{}
	if err := i.client.Get(ctx, client.ObjectKey{Name: v.Name}, ns); err != nil {
		return err
	}
	var consumers tenant.ImportedConsumers
	list := &fissionv1.MessageQueueTriggerList{}
	err := connect.Each(ctx, i.client, list, func(trigger *fissionv1.MessageQueueTrigger) {
		consumer := tenant.Of(ns).ImportedConsumers.Of(trigger.UID)
		if exported := v.Consumers[trigger.Name]; exported != "" && v.imported(ns, kindQueueTrigger, trigger.Name) {
			consumer = exported
		}
		if consumer != trigger.UID {
			consumers = consumers.With(trigger.UID, consumer)
		}
	}, client.InNamespace(v.Name))
	if err != nil {
		return err
	}
	return i.annotate(ctx, ns, tenant.ImportedConsumersAnnotation, string(consumers))
}
