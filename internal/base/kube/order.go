package kube

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// OlderFirst compares two objects of one namespace by age. Creation times count whole seconds, so the name breaks a
// tie.
func OlderFirst[T metav1.Object](a, b T) int {
	byAge := a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time)
	return cmp.Or(byAge, cmp.Compare(a.GetName(), b.GetName()))
}
