//go:build cluster

package e2e

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/base/podnames"
	"github.com/tenon-faas/tenon/test/testenv"
)

// workerValues turn workers on, with requests that leave the node room for the other tests' pods.
var workerValues = []string{
	"workers.enabled=true",
	"workers.resources.requests.cpu=10m",
	"workers.resources.requests.memory=64Mi",
}

// workers returns the pods of a language's workers, except those that are being deleted.
func (r *release) workers(t *testing.T, language string) []corev1.Pod {
	t.Helper()
	var list corev1.PodList
	testenv.Must(t, r.kube.List(t.Context(), &list,
		client.InNamespace(rbac.WorkerNamespace(releaseNamespace)), client.MatchingLabels{podnames.WorkerLabel: language}))
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
}

// worker waits until a language has exactly one worker, which is ready, and returns its pod.
func (r *release) worker(t *testing.T, language string) (pod corev1.Pod) {
	t.Helper()
	testenv.Eventually(t, func() error {
		pods := r.workers(t, language)
		if len(pods) != 1 {
			return fmt.Errorf("%s has %d workers, want 1", language, len(pods))
		}
		pod = pods[0]
		return same(pod.Name+" is ready", len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].Ready, true)
	})
	return pod
}

// sandboxes returns how many instances all workers have, as they report it.
func (r *release) sandboxes(t *testing.T) (count int) {
	t.Helper()
	for series, value := range r.scrapeAll(t) {
		if strings.HasPrefix(series, "tenon_worker_instances{") {
			count += int(value)
		}
	}
	return count
}

// evict asks for a pod's eviction as `kubectl drain` does, which tries again while a disruption budget refuses.
func (r *release) evict(t *testing.T, pod corev1.Pod) {
	t.Helper()
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}
	testenv.Eventually(t, func() error { return r.core.Pods(pod.Namespace).EvictV1(t.Context(), eviction) })
}

// checkGone returns nil if the pod no longer exists.
func (r *release) checkGone(ctx context.Context, pod corev1.Pod) error {
	err := r.kube.Get(ctx, client.ObjectKeyFromObject(&pod), &corev1.Pod{})
	return cmp.Or(client.IgnoreNotFound(err), same(pod.Name+" is gone", apierrors.IsNotFound(err), true))
}
