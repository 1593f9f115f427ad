package migrate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/cli"
	"github.com/tenon-faas/tenon/internal/cli/connect"
)

// podGrace caps the grace period of Fission's pods, in seconds. They sleep through the whole of their own, which is six
// minutes, and count against the tenant's quota meanwhile.
const podGrace = 30

// leftover is an object that Fission made, and that --apply deletes.
type leftover struct {
	kind string
	client.Object
}

// leftovers lists the objects that --apply deletes, each owner before the objects that it owns.
func (m *migration) leftovers(ctx context.Context) ([]leftover, error) {
	all, err := m.webhooks(ctx)
	if err != nil {
		return nil, err
	}
	found := map[types.UID]bool{}
	for _, kind := range []struct {
		name string
		list client.ObjectList
	}{
		{"HorizontalPodAutoscaler", &autoscalingv2.HorizontalPodAutoscalerList{}}, {"Service", &corev1.ServiceList{}},
		{"Deployment", &appsv1.DeploymentList{}}, {"ReplicaSet", &appsv1.ReplicaSetList{}}, {"Pod", &corev1.PodList{}},
	} {
		for _, label := range []string{"executorType", "envName", "functionName"} {
			err := connect.Each(ctx, m.cluster, kind.list, func(obj client.Object) {
				if !found[obj.GetUID()] && obj.GetDeletionTimestamp() == nil && madeByFission(obj, found) {
					found[obj.GetUID()] = true
					all = append(all, leftover{kind.name, obj})
				}
			}, client.HasLabels{label})
			if err != nil {
				return nil, err
			}
		}
	}
	return all, nil
}

// madeByFission recognises the objects that Fission's executor and builder manager make. Tenon's pods have the same
// labels, and kube.InstanceLabel besides. An object is not Fission's if it has an owner that is neither a Function, an
// Environment nor in found.
func madeByFission(obj client.Object, found map[types.UID]bool) bool {
	labels := obj.GetLabels()
	foreign := slices.ContainsFunc(obj.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
		ofFission := owner.APIVersion == fissionv1.GroupVersion.String() &&
			(owner.Kind == "Function" || owner.Kind == "Environment")
		return !found[owner.UID] && !ofFission
	})
	if foreign || labels[kube.InstanceLabel] != "" {
		return false
	}
	_, service := obj.(*corev1.Service)
	executors := []string{fissionv1.ExecutorPool, fissionv1.ExecutorNewDeploy, fissionv1.ExecutorContainer}
	return slices.Contains(executors, labels["executorType"]) && labels["environmentUid"]+labels["functionUid"] != "" ||
		labels["owner"] == builders && labels["envName"] != "" ||
		service && len(labels) == 1 && strings.HasPrefix(obj.GetName(), "istio-"+labels["functionName"]+"-")
}

// webhooks returns Fission's webhook configurations. It leaves out a configuration that also holds any other webhook.
func (m *migration) webhooks(ctx context.Context) (all []leftover, err error) {
	others := func(name string, to admissionv1.WebhookClientConfig) bool {
		return !strings.HasSuffix(name, ".fission.io") || to.Service == nil || to.Service.Path == nil ||
			!strings.Contains(*to.Service.Path, "-fission-io-v1-")
	}
	addMutating := func(c *admissionv1.MutatingWebhookConfiguration) {
		foreign := func(w admissionv1.MutatingWebhook) bool { return others(w.Name, w.ClientConfig) }
		if len(c.Webhooks) > 0 && !slices.ContainsFunc(c.Webhooks, foreign) {
			all = append(all, leftover{"MutatingWebhookConfiguration", c})
		}
	}
	addValidating := func(c *admissionv1.ValidatingWebhookConfiguration) {
		foreign := func(w admissionv1.ValidatingWebhook) bool { return others(w.Name, w.ClientConfig) }
		if len(c.Webhooks) > 0 && !slices.ContainsFunc(c.Webhooks, foreign) {
			all = append(all, leftover{"ValidatingWebhookConfiguration", c})
		}
	}
	if err := connect.Each(ctx, m.cluster, &admissionv1.MutatingWebhookConfigurationList{}, addMutating); err != nil {
		return nil, err
	}
	err = connect.Each(ctx, m.cluster, &admissionv1.ValidatingWebhookConfigurationList{}, addValidating)
	return all, err
}

func countByKind(all []leftover) string {
	counts := map[string]int{}
	for _, l := range all {
		counts[l.kind]++
	}
	var parts []string
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, cli.Counted(counts[kind], kind))
	}
	return strings.Join(parts, ", ")
}

func (m *migration) removeLeftovers(ctx context.Context, printf cli.Printf) error {
	all, err := m.leftovers(ctx)
	if err != nil || len(all) == 0 {
		return err
	}
	for _, l := range all {
		options := []client.DeleteOption{
			client.Preconditions{UID: new(l.GetUID())},
			client.PropagationPolicy(metav1.DeletePropagationBackground),
		}
		if pod, ok := l.Object.(*corev1.Pod); ok && pod.Spec.TerminationGracePeriodSeconds != nil {
			options = append(options, client.GracePeriodSeconds(min(*pod.Spec.TerminationGracePeriodSeconds, podGrace)))
		}
		err := m.cluster.Delete(ctx, l.Object, options...)
		if client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
			return fmt.Errorf("delete the %s %s: %w", l.kind, client.ObjectKeyFromObject(l), err)
		}
	}
	printf("deleted Fission's %s", countByKind(all))
	return nil
}
