//go:build cluster

package e2e

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/pki"
	"github.com/tenon-faas/tenon/internal/base/podnames"
	"github.com/tenon-faas/tenon/internal/record/logs"
	"github.com/tenon-faas/tenon/internal/store/stream"
	"github.com/tenon-faas/tenon/test/testenv"
)

// workerValues turn workers on, with a memory request that leaves the node room for the other tests' pods. With one
// worker for each language, a test knows which worker has its instances.
var workerValues = []string{
	"workers.enabled=true",
	"workers.max=1",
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
	var list corev1.PodList
	testenv.Must(t, r.kube.List(t.Context(), &list, client.InNamespace(rbac.WorkerNamespace(releaseNamespace))))
	for _, pod := range list.Items {
		if pod.Status.Phase == corev1.PodRunning {
			count += int(scrape(t.Context(), adminURL(pod))["tenon_worker_sandboxes"])
		}
	}
	return count
}

// dialStreams connects to storage's JetStream as the release's console does.
func (r *release) dialStreams(ctx context.Context) (*stream.Conn, error) {
	var secret corev1.Secret
	if err := r.kube.Get(ctx, client.ObjectKey{Namespace: releaseNamespace, Name: "tenon-console-tls"}, &secret); err != nil {
		return nil, err
	}
	certificate, err := tls.X509KeyPair(secret.Data["tls.crt"], secret.Data["tls.key"])
	if err != nil {
		return nil, err
	}
	identity, err := pki.New(certificate, secret.Data["ca.crt"])
	if err != nil {
		return nil, err
	}
	return stream.Dial(r.streams, identity.Client(stream.Protocol, pki.Storage)), nil
}

// followStoredLogs copies to r.output what the instances in workers print, which is in no pod's log. It reads the
// stream, since the console shows only its own tenants' logs.
func (r *release) followStoredLogs(ctx context.Context, conn *stream.Conn) {
	defer conn.Close()
	stored := conn.Stream(stream.Config{Name: "logs"})
	for next := uint64(1); ctx.Err() == nil; {
		page, _ := stored.ReadAll(ctx, next) // which fails while a test has taken storage away
		for _, message := range page {
			next = message.Sequence + 1
			r.copyStored(string(message.Data))
		}
		if len(page) == 0 {
			lifecycle.Sleep(ctx, 50*time.Millisecond)
		}
	}
}

// copyStored copies the lines of one message, unless they are a pod's. The message's first line ends with the
// instance's name, and each other line has a time, a stream and the text.
func (r *release) copyStored(message string) {
	header, lines, _ := strings.Cut(message, "\n")
	instance := strings.Trim(header[strings.LastIndexByte(header, ' ')+1:], `"`)
	if _, isPod := r.functionPods.Load(instance); isPod {
		return
	}
	for line := range strings.Lines(lines) {
		if fields := strings.SplitN(line, " ", 3); len(fields) == 3 && fields[1] != logs.System {
			_, _ = fmt.Fprint(r.output, "line=", fields[2])
		}
	}
}

// evict asks for a pod's eviction as `kubectl drain` does, which tries again while a disruption budget refuses.
func (r *release) evict(t *testing.T, pod corev1.Pod) {
	t.Helper()
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}
	testenv.Eventually(t, func() error { return r.core.Pods(pod.Namespace).EvictV1(t.Context(), eviction) })
}

// hurryWorkersNamespace keeps editing the workers' namespace until stop is called. Kubernetes looks at a namespace that
// is being deleted only after an edit, or after half of its pods' grace period, which here is minutes.
func (r *release) hurryWorkersNamespace(t *testing.T) (stop func()) {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: rbac.WorkerNamespace(releaseNamespace)}}
	return lifecycle.Start(t.Context(), func(ctx context.Context) {
		for lifecycle.Sleep(ctx, time.Second) {
			patch := asJSON(object{"metadata": object{"annotations": object{"hurry": unique("now")}}})
			_ = r.kube.Patch(ctx, namespace, client.RawPatch(types.MergePatchType, patch)) // or it is gone
		}
	})
}

// checkGone returns nil if the pod no longer exists.
func (r *release) checkGone(ctx context.Context, pod corev1.Pod) error {
	err := r.kube.Get(ctx, client.ObjectKeyFromObject(&pod), &corev1.Pod{})
	return cmp.Or(client.IgnoreNotFound(err), same(pod.Name+" is gone", apierrors.IsNotFound(err), true))
}
