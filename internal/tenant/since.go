package tenant

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// SinceOf returns the Tenant.Since that is published on ns, or the zero time if ns is not being served.
func SinceOf(ns *corev1.Namespace) time.Time {
	condition, _ := findCondition(ns)
	since, _ := servedSince(condition)
	return since
}
