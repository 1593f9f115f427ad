package check

import "github.com/tenon-faas/tenon/test/faults/history"

// NoOrphans wants a reason for all that Tenon has made, once nothing changes any more.
func NoOrphans(objects []history.Object) error {
	var b breaches
	tenants, functions := map[string]bool{}, map[[2]string]history.Object{}
	for _, o := range objects {
		switch o.Kind {
		case history.KindTenant:
			tenants[o.Namespace] = true
		case history.KindFunction:
			functions[[2]string{o.Namespace, o.Name}] = o
		}
	}
	for _, o := range objects {
		function, exists := functions[[2]string{o.Namespace, o.For}]
		// These stay when a namespace stops being a tenant.
		kept := o.Kind == history.KindFunction || o.Kind == history.KindPackage || o.Kind == history.KindSettings || o.Kind == history.KindTrigger
		switch {
		case o.Unfinished:
			b.add("%s is of a change that never ended", o)
		case o.Kind == history.KindUnowned:
			b.add("there are instances that nobody owns %s", o.Name)
		case !kept && !tenants[o.Namespace]:
			b.add("%s is of no tenant", o)
		case o.For == "":
		case !exists:
			b.add("%s is of the function %s, which is gone", o, o.For)
		case o.Kind == history.KindPackage && function.Package != o.Name:
			b.add("%s is not the package of %s, which has %s", o, o.For, function.Package)
		case o.Kind == history.KindPod && function.Runs != o.Runs:
			b.add("%s runs %s, and %s is at %s", o, o.Runs, o.For, function.Runs)
		}
	}
	return b.of("orphans are left")
}
