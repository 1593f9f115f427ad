package kube

import (
	"context"
	"io"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

// The labels on what Tenon makes in a tenant.
const (
	// InstanceLabel marks its pods. Anyone in the tenant can set it, so it proves nothing.
	InstanceLabel  = "tenon.dev/instance"
	ManagedByLabel = "app.kubernetes.io/managed-by"
	ManagedBy      = "tenon"
)

// WatchInstances adds a watch of the pods that have InstanceLabel.
func (c *Conn) WatchInstances() *Store[*corev1.Pod] {
	return Watch(c, &corev1.Pod{}, "", metav1.ListOptions{LabelSelector: InstanceLabel})
}

// OpenLog opens the stream of what a container has printed.
type OpenLog func(ctx context.Context, pod types.NamespacedName, options *corev1.PodLogOptions) (io.ReadCloser, error)

// LogOpener returns an OpenLog that gives each log a connection of its own. On the shared connection HTTP/2 would
// buffer megabytes for each log, and a flood of output would delay the watches' events.
func (c *Conn) LogOpener() (OpenLog, error) {
	config := rest.CopyConfig(c.config)
	config.NextProtos = []string{"http/1.1"}
	core, err := coreclient.NewForConfig(config)
	return func(ctx context.Context, pod types.NamespacedName, options *corev1.PodLogOptions) (io.ReadCloser, error) {
		return core.Pods(pod.Namespace).GetLogs(pod.Name, options).Stream(ctx)
	}, err
}

// LogTail returns the last lines that a container has printed, or "". It waits a
// little for a kubelet that does not know yet that the container runs.
func (c *Conn) LogTail(ctx context.Context, pod types.NamespacedName, container string) string {
	options := &corev1.PodLogOptions{Container: container, TailLines: new(int64(15)), LimitBytes: new(int64(4096))}
	var log []byte
	tryRead := func(ctx context.Context) (done bool, _ error) {
		read, err := c.core.Pods(pod.Namespace).GetLogs(pod.Name, options).DoRaw(ctx)
		if err == nil {
			log = read
		}
		return !apierrors.IsBadRequest(err), nil
	}
	_ = wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, 10*time.Second, false, tryRead)
	return strings.ToValidUTF8(string(log), "?")
}
