package kube

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
