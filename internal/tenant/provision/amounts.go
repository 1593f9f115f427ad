package provision

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	quantity "k8s.io/apimachinery/pkg/api/resource"
)

// The names that a ResourceQuota has for the counts of Fission's kinds.
const (
	functions    corev1.ResourceName = "count/functions.fission.io"
	packages     corev1.ResourceName = "count/packages.fission.io"
	httpTriggers corev1.ResourceName = "count/httptriggers.fission.io"
	timeTriggers corev1.ResourceName = "count/timetriggers.fission.io"
	versions     corev1.ResourceName = "count/functionversions.fission.io"
	aliases      corev1.ResourceName = "count/functionaliases.fission.io"
)

// ofPods reports whether a resource of a quota is used by pods, and not by one of Fission's kinds.
func ofPods(name corev1.ResourceName) bool {
	kinds := []corev1.ResourceName{functions, packages, httpTriggers, timeTriggers, versions, aliases}
	return !slices.Contains(kinds, name)
}

func isCPU(name corev1.ResourceName) bool {
	return name == corev1.ResourceCPU || name == corev1.ResourceRequestsCPU || name == corev1.ResourceLimitsCPU
}

func isMemory(name corev1.ResourceName) bool {
	return name == corev1.ResourceMemory || name == corev1.ResourceRequestsMemory || name == corev1.ResourceLimitsMemory
}

// amounts is a ResourceList in the plans' units: millicores, bytes and counts.
type amounts map[corev1.ResourceName]int64

func amountsOf(list corev1.ResourceList) amounts {
	a := amounts{}
	for name, q := range list {
		if isCPU(name) {
			a[name] = q.MilliValue()
		} else {
			a[name] = q.Value()
		}
	}
	return a
}

func (a amounts) list() corev1.ResourceList {
	list := corev1.ResourceList{}
	for name, n := range a {
		switch {
		case isCPU(name):
			list[name] = *quantity.NewMilliQuantity(n, quantity.DecimalSI)
		case isMemory(name):
			list[name] = *quantity.NewQuantity(n, quantity.BinarySI)
		default:
			list[name] = *quantity.NewQuantity(n, quantity.DecimalSI)
		}
	}
	return list
}

func (a amounts) withoutZeros() amounts {
	maps.DeleteFunc(a, func(_ corev1.ResourceName, n int64) bool { return n == 0 })
	return a
}
