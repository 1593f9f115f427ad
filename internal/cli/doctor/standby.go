package doctor

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/cli"
)

func (d *doctor) checkStandby(ctx context.Context) ([]finding, error) {
	if !d.install.hasStandby() {
		return []finding{passed.finding("The standby pool is off.")}, nil
	}
	namespace := rbac.StandbyNamespace(d.install.namespace)
	account := client.ObjectKey{Namespace: namespace, Name: rbac.FetcherAccount}
	err := d.client.Get(ctx, account, &corev1.ServiceAccount{})
	if apierrors.IsNotFound(err) {
		const missing = "The namespace %s, or its ServiceAccount %s, is missing, so no standby pod can start."
		return []finding{failed.finding(missing, namespace, rbac.FetcherAccount).
			fix("Have the chart make it again:", d.applyChart())}, nil
	} else if err != nil {
		return nil, err
	}
	var pods corev1.PodList
	if err := d.client.List(ctx, &pods, client.InNamespace(namespace)); err != nil {
		return nil, err
	}
	return []finding{d.judgeStandby(namespace, pods.Items)}, nil
}

// judgeStandby warns of standby pods that are stuck. Pods that are only starting or stopping are normal.
func (d *doctor) judgeStandby(namespace string, pods []corev1.Pod) finding {
	var stuck []string
	for _, pod := range pods {
		why := whyNotRunning(&pod)
		cause, _, _ := strings.Cut(why, ":")
		starting := slices.Contains([]string{"", "it is Pending", "ContainerCreating"}, cause)
		if pod.DeletionTimestamp == nil && pod.Status.Phase == corev1.PodPending && !starting {
			stuck = append(stuck, pod.Name+": "+why)
		}
	}
	if len(stuck) == 0 {
		return passed.finding("The standby pool has %s, in the namespace %s.", cli.Counted(len(pods), "pod"), namespace)
	}
	return warning.finding("%s cannot start, so first calls wait for their tenants' own:",
		cli.Counted(len(stuck), "standby pod")).with(stuck...).
		fix("Remove the cause. The Secrets in functions.imagePullSecrets must be in this namespace too. "+
			"Its Events say more:", d.kubectl("get", "events", "-n", namespace))
}
