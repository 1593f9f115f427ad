package versioning

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

// sourcePackageAnnotation is on a version that Fission's CLI has made. It names the Package that the snapshot's is a
// copy of.
const sourcePackageAnnotation = "fission.io/source-package"

// autoPublish makes a version of a Function that asks for one at each change. It waits until the objects have stopped
// changing, since a client writes the Package and the Function one after the other.
func (p *pass) autoPublish(ctx context.Context) error {
	fn := p.cached.Function
	env := p.cluster.Environments.Get(fn.Namespace, fn.Spec.Environment.Name)
	d, due := autoDraft(p.cached, p.pkg, env)
	if !due || !p.hasWaited("publish", stateOf(p.cached, p.pkg), kube.SettleTime) {
		return nil
	}
	if d.from != nil && d.packageDigest() == "" {
		p.cluster.Warn(fn, "NotPublished", "No version is made of code at a URL that has no checksum; give it one.")
		return nil
	}
	o, err := p.store.Read(ctx, p.tenant, fn.Name)
	if err != nil {
		return ignoreGone(err)
	}
	pkg, env, err := p.store.partsOf(ctx, p.tenant, o.Function)
	if err != nil {
		return err
	}
	d, due = autoDraft(o, pkg, env)
	if !due || stateOf(o, pkg) != stateOf(p.cached, p.pkg) { // the watches are about to show that
		return nil
	}
	v, err := p.store.add(ctx, &o, d, nextSequence(o))
	if err != nil {
		p.warnOf(fn, "NotPublished", "No version was made", err)
		return err
	}
	p.cluster.Note(fn, "Published", "It is now the FunctionVersion "+v.Name+".")
	return nil
}

// warnOf leaves an Event if a quota has refused a version. Any other failure passes by itself.
func (c *Controller) warnOf(fn *fissionv1.Function, reason, what string, err error) {
	if exceeded, ok := quota.AsExceeded(err); ok {
		c.cluster.Warn(fn, reason, fmt.Sprintf("%s: %v.", what, exceeded.APIError()))
	}
}

// stateOf returns a text that changes with what a Function runs as it is written. pkg may be nil.
func stateOf(o versions.Objects, pkg *fissionv1.Package) string {
	state := fmt.Sprint(o.Function.UID, " ", o.Function.Generation)
	if o.Settings != nil {
		state += fmt.Sprint(" ", o.Settings.UID, " ", o.Settings.Generation)
	}
	if pkg != nil && o.Function.Spec.Executor() != fissionv1.ExecutorContainer {
		state += fmt.Sprint(" ", pkg.UID, " ", pkg.Generation)
	}
	return state
}

// autoDraft returns the version that a Function's spec.versioning asks for, if one is due. pkg and env may be nil.
func autoDraft(o versions.Objects, pkg *fissionv1.Package, env *fissionv1.Environment) (d Draft, due bool) {
	fn := o.Function
	if fn.Spec.Versioning == nil || fn.Spec.Versioning.Mode == fissionv1.VersioningManual {
		return d, false
	}
	if o.Published() != nil || !runnable(o, pkg, env) {
		return d, false
	}
	d = asWritten(o, pkg, env)
	d.auto = true
	// Going back to what an older version had is a change too. But the console's deploys to a stage are none.
	for _, v := range slices.Backward(ownVersions(o)) {
		if d.repeats(v) {
			return d, false
		}
		if v.Labels[ConsoleLabel] == "" || v == o.LastPublished() {
			break
		}
	}
	return d, true
}

// runnable reports whether a Function has all that it needs, and its Package is built.
func runnable(o versions.Objects, pkg *fissionv1.Package, env *fissionv1.Environment) bool {
	if o.Function.Validate() != nil || o.Settings.Awaited(o.Function) {
		return false
	}
	if o.Settings != nil && o.Settings.Validate() != nil {
		return false
	}
	if o.Function.Spec.Executor() == fissionv1.ExecutorContainer {
		return true
	}
	return env != nil && pkg != nil && pkg.Validate() == nil && !building(pkg) &&
		pkg.BuildState() != fissionv1.BuildFailed
}

// repeats is [Draft.matches], but ignores which resource version of the Package is pinned. It also knows the versions
// of Fission's CLI, which name a copy of the Package, and run with the function's present settings.
func (d *Draft) repeats(v *fissionv1.FunctionVersion) bool {
	like := *v
	ref := &like.Spec.Snapshot.Package.PackageRef
	ref.ResourceVersion = d.Snapshot.Package.PackageRef.ResourceVersion
	if v.Spec.Code == nil && v.Spec.PackageDigest == d.packageDigest() {
		ref.Name = cmp.Or(v.Annotations[sourcePackageAnnotation], ref.Name)
		like.Spec.Code = d.Code
	}
	like.Spec.Settings = cmp.Or(v.Spec.Settings, d.Settings)
	return d.matches(&like)
}
