package provision

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podresources "k8s.io/component-helpers/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
)

// census counts what tenants have, under the names that a ResourceQuota uses.
type census struct {
	client client.Reader
	kinds  map[corev1.ResourceName]countedKind
}

type countedKind struct {
	name   string
	cached func(namespace string) int
}

// newCensus calls changed when an object comes or goes.
func newCensus(cluster *kube.Cluster, changed func(namespace string)) *census {
	return &census{client: cluster.Client, kinds: map[corev1.ResourceName]countedKind{
		functions:    counted("Function", cluster.Functions, changed),
		packages:     counted("Package", cluster.Packages, changed),
		httpTriggers: counted("HTTPTrigger", cluster.HTTPTriggers, changed),
		timeTriggers: counted("TimeTrigger", cluster.TimeTriggers, changed),
	}}
}

func counted[T interface {
	comparable
	client.Object
}](name string, store *kube.Store[T], changed func(namespace string),
) countedKind {
	store.OnVersion(func(before, after T) {
		var none T
		if before == none {
			changed(after.GetNamespace())
		} else if after == none {
			changed(before.GetNamespace())
		}
	})
	return countedKind{name, func(namespace string) int { return len(store.In(namespace)) }}
}

// cached returns the counts of Fission's kinds that the watches have, which may be behind.
func (c *census) cached(namespace string) amounts {
	used := amounts{}
	for name, kind := range c.kinds {
		used[name] = int64(kind.cached(namespace))
	}
	return used
}

// exact asks the API server about those names. It may answer for more.
func (c *census) exact(ctx context.Context, namespace string, names []corev1.ResourceName) (amounts, error) {
	used := amounts{}
	for name, kind := range c.kinds {
		if !slices.Contains(names, name) {
			continue
		}
		var list metav1.PartialObjectMetadataList
		list.SetGroupVersionKind(fissionv1.GroupVersion.WithKind(kind.name + "List"))
		if err := c.client.List(ctx, &list, client.InNamespace(namespace)); err != nil {
			return nil, err
		}
		used[name] = int64(len(list.Items))
	}
	if slices.ContainsFunc(names, ofPods) {
		var list corev1.PodList
		if err := c.client.List(ctx, &list, client.InNamespace(namespace)); err != nil {
			return nil, err
		}
		maps.Copy(used, podUse(list.Items, time.Now()))
	}
	return used, nil
}

// podUse counts as Kubernetes does: not a pod that has ended, nor one that is past its grace period.
func podUse(pods []corev1.Pod, now time.Time) amounts {
	used := amounts{
		corev1.ResourcePods: 0, corev1.ResourceRequestsCPU: 0, corev1.ResourceRequestsMemory: 0, corev1.ResourceLimitsCPU: 0, corev1.ResourceLimitsMemory: 0,
	}
	for i := range pods {
		pod, options := &pods[i], podresources.PodResourcesOptions{UseStatusResources: true}
		ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		overdue := pod.DeletionTimestamp != nil && pod.DeletionGracePeriodSeconds != nil &&
			now.After(pod.DeletionTimestamp.Add(time.Duration(*pod.DeletionGracePeriodSeconds)*time.Second))
		if ended || overdue {
			continue
		}
		requests, limits := amountsOf(podresources.PodRequests(pod, options)), amountsOf(podresources.PodLimits(pod, options))
		used[corev1.ResourcePods]++
		used[corev1.ResourceRequestsCPU] += requests[corev1.ResourceCPU]
		used[corev1.ResourceRequestsMemory] += requests[corev1.ResourceMemory]
		used[corev1.ResourceLimitsCPU] += limits[corev1.ResourceCPU]
		used[corev1.ResourceLimitsMemory] += limits[corev1.ResourceMemory]
	}
	return used
}
