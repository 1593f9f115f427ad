package kube

import (
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// The labels on what Tenon makes in a tenant.
const (
	// InstanceLabel marks its pods. Anyone in the tenant can set it, so it proves nothing.
	InstanceLabel  = "tenon.dev/instance"
	ManagedByLabel = "app.kubernetes.io/managed-by"
	ManagedBy      = "tenon"
)

// WatchInstances adds a watch of the pods that have InstanceLabel.
func (c *Cluster) WatchInstances() *Store[*corev1.Pod] {
	return Watch(c, &corev1.Pod{}, "", metav1.ListOptions{LabelSelector: InstanceLabel})
}

// LogTail returns the last lines that a container has printed, or "".
func (c *Cluster) LogTail(ctx context.Context, pod types.NamespacedName, container string) string {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	options := &corev1.PodLogOptions{Container: container, TailLines: new(int64(15)), LimitBytes: new(int64(4096))}
	log, err := c.core.Pods(pod.Namespace).GetLogs(pod.Name, options).DoRaw(ctx)
	if err != nil {
		return ""
	}
	return strings.ToValidUTF8(string(log), "?")
}
