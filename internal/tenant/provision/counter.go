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

// objectCounter counts what tenants have, under the names that a ResourceQuota uses.
type objectCounter struct {
	client client.Reader
	kinds  map[corev1.ResourceName]countedKind
}

type countedKind struct {
	name   string
	cached func(namespace string) int
	// onChange has its argument called whenever an object of the kind is created or deleted.
	onChange func(changed func(namespace string))
}

func newObjectCounter(cluster *kube.Cluster) *objectCounter {
	return &objectCounter{client: cluster.Client, kinds: map[corev1.ResourceName]countedKind{
		functions:    counted("Function", cluster.Functions),
		packages:     counted("Package", cluster.Packages),
		httpTriggers: counted("HTTPTrigger", cluster.HTTPTriggers),
		timeTriggers: counted("TimeTrigger", cluster.TimeTriggers),
		versions:     counted("FunctionVersion", cluster.Versions),
		aliases:      counted("FunctionAlias", cluster.Aliases),
	}}
}

func counted[T object](name string, store *kube.Store[T]) countedKind {
	cached := func(namespace string) int { return len(store.In(namespace)) }
	onChange := func(changed func(namespace string)) {
		store.OnVersion(func(before, after T) {
			var none T
			if before == none {
				changed(after.GetNamespace())
			} else if after == none {
				changed(before.GetNamespace())
			}
		})
	}
	return countedKind{name: name, cached: cached, onChange: onChange}
}

// onChange calls changed whenever a counted object is created or deleted.
func (c *objectCounter) onChange(changed func(namespace string)) {
	for _, kind := range c.kinds {
		kind.onChange(changed)
	}
}

// cached returns the counts of Fission's kinds in the caches, which may be behind.
func (c *objectCounter) cached(namespace string) amounts {
	used := amounts{}
	for name, kind := range c.kinds {
		used[name] = int64(kind.cached(namespace))
	}
	return used
}

// exact counts the named resources at the API server. If one of them is used by pods, the result has all such
// resources.
func (c *objectCounter) exact(ctx context.Context, namespace string, names []corev1.ResourceName) (amounts, error) {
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

// podUse sums the pods' use as Kubernetes does: it leaves out a pod that has ended, and one that is past its grace
// period.
func podUse(pods []corev1.Pod, now time.Time) amounts {
	used := amounts{
		corev1.ResourcePods:        0,
		corev1.ResourceRequestsCPU: 0, corev1.ResourceRequestsMemory: 0,
		corev1.ResourceLimitsCPU: 0, corev1.ResourceLimitsMemory: 0,
	}
	options := podresources.PodResourcesOptions{UseStatusResources: true}
	for i := range pods {
		pod := &pods[i]
		ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		overdue := pod.DeletionTimestamp != nil && pod.DeletionGracePeriodSeconds != nil &&
			now.After(pod.DeletionTimestamp.Add(time.Duration(*pod.DeletionGracePeriodSeconds)*time.Second))
		if ended || overdue {
			continue
		}
		requests := amountsOf(podresources.PodRequests(pod, options))
		limits := amountsOf(podresources.PodLimits(pod, options))
		used[corev1.ResourcePods]++
		used[corev1.ResourceRequestsCPU] += requests[corev1.ResourceCPU]
		used[corev1.ResourceRequestsMemory] += requests[corev1.ResourceMemory]
		used[corev1.ResourceLimitsCPU] += limits[corev1.ResourceCPU]
		used[corev1.ResourceLimitsMemory] += limits[corev1.ResourceMemory]
	}
	return used
}
