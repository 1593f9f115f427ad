package versioning

import (
	"context"
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
)

// editDelay is how long an edit of a published function's Package waits. Fission's CLI goes on to write the Function
// itself, and fails if someone else has done so meanwhile.
const editDelay = 2 * time.Second

// followEdit has a published function run as it is written once someone has put other code into its Package. It pins
// the Package's resource version in the Function, as Fission's CLI does, so that the spec is no longer the snapshot.
func (p *pass) followEdit(ctx context.Context) error {
	if !edited(p.pkg, p.cached.Published()) || !p.hasWaited("edit", stateOf(p.cached, p.pkg), editDelay) {
		return nil
	}
	fn := p.cached.Function
	pkg, err := find[fissionv1.Package](ctx, p.store.Client, fn.Namespace, p.pkg.Name)
	if err != nil || !edited(pkg, p.cached.Published()) {
		return err
	}
	pinned := fn.DeepCopy()
	ref := &pinned.Spec.Package.PackageRef
	if ref.ResourceVersion == pkg.ResourceVersion { // the pin came from another installation, with an import
		ref.ResourceVersion = ""
	} else {
		ref.ResourceVersion = pkg.ResourceVersion
	}
	if err := p.store.Client.Patch(ctx, pinned, mergeIfUnchanged(fn)); err != nil {
		return err
	}
	p.cluster.Note(fn, "PackageEdited", "Its Package has been given other code, which runs from now on.")
	return nil
}
