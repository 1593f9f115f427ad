package check

import (
	"strings"

	"github.com/tenon-faas/tenon/test/faults/history"
)

// NoOrphans checks that everything Tenon has made still has its tenant and its function. It holds once nothing changes
// any more.
func NoOrphans(objects []history.Object) error {
	var found violations
	tenants := map[string]bool{}
	functions := map[[2]string]history.Object{}
	hasVersions := map[[2]string]bool{}
	for _, o := range objects {
		switch o.Kind {
		case history.KindVersion:
			hasVersions[[2]string{o.Namespace, o.For}] = true
		case history.KindTenant:
			tenants[o.Namespace] = true
		case history.KindFunction:
			functions[[2]string{o.Namespace, o.Name}] = o
		}
	}
	for _, o := range objects {
		function, exists := functions[[2]string{o.Namespace, o.For}]
		// These kinds stay when a namespace stops being a tenant.
		kept := o.Kind == history.KindFunction || o.Kind == history.KindPackage || o.Kind == history.KindSettings ||
			o.Kind == history.KindTrigger || o.Kind == history.KindVersion
		switch {
		case o.Unfinished:
			found.add("%s is of a change that never ended", o)
		case o.Kind == history.KindUnowned:
			found.add("there are instances that nobody owns %s", o.Name)
		case !kept && !tenants[o.Namespace]:
			found.add("%s is of no tenant", o)
		case o.For == "":
		case !exists:
			found.add("%s is of the function %s, which is gone", o, o.For)
		case o.Kind == history.KindPackage && function.Package != o.Name:
			found.add("%s is not the package of %s, which has %s", o, o.For, function.Package)
		case o.Kind == history.KindPod && hasVersions[[2]string{o.Namespace, o.For}] && sameUID(function, o):
			// A version that was loaded and never published, or that a new leader has found, idles out by itself.
		case o.Kind == history.KindPod && function.Runs != o.Runs:
			found.add("%s runs %s, and %s is at %s", o, o.Runs, o.For, function.Runs)
		}
	}
	return found.asError("orphans are left")
}

// sameUID reports whether a pod runs any revision of this very function.
func sameUID(function, pod history.Object) bool {
	uid, _, _ := strings.Cut(function.Runs, " ")
	return strings.HasPrefix(pod.Runs, uid+" ")
}
