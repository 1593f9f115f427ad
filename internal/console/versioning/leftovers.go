package versioning

import (
	"context"
	"errors"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/call/versions"
)

// leftovers are the objects that name a function, and were made for an earlier one of that name.
type leftovers struct {
	versions []*fissionv1.FunctionVersion
	aliases  []*fissionv1.FunctionAlias
	// restored are versions that have come back from a backup, and still have the UID that the Function had before.
	restored []*fissionv1.FunctionVersion
}

// leftoversOf picks what a garbage collector would delete, and the console's aliases. The Function of o may be nil.
//
// A version with no owner stays. A tool that restores a cluster's objects leaves out their owners, and the version may
// hold the only copy of its function's variables.
func leftoversOf(o versions.Objects) (l leftovers) {
	fn := o.Function
	for _, v := range o.Versions {
		switch {
		case fn != nil && v.Of(fn):
		case orphaned(v, fn):
			l.versions = append(l.versions, v)
		case fn != nil && len(v.OwnerReferences) == 0 && restoredWith(v, fn):
			l.restored = append(l.restored, v)
		}
	}
	for _, alias := range o.Aliases {
		if orphaned(alias, fn) || alias.Labels[ConsoleLabel] != "" && (fn == nil || !alias.Of(fn)) {
			l.aliases = append(l.aliases, alias)
		}
	}
	return l
}

// orphaned reports whether an object's one owner is a Function, and not fn, which may be nil.
func orphaned(obj client.Object, fn *fissionv1.Function) bool {
	owners := obj.GetOwnerReferences()
	return len(owners) == 1 && owners[0].Kind == "Function" && (fn == nil || owners[0].UID != fn.UID)
}

// restoredWith reports whether a version is of a Function that had another UID and was otherwise fn.
func restoredWith(v *fissionv1.FunctionVersion, fn *fissionv1.Function) bool {
	if pair := v.Annotations[tenonv1.PairAnnotation]; pair != "" {
		return pair == fn.Annotations[tenonv1.PairAnnotation]
	}
	return v.Name == fn.Annotations[tenonv1.VersionAnnotation] && v.Spec.Snapshot.SameVersion(&fn.Spec)
}

// clearLeftovers deletes what an earlier function of the name has left, and what a deleted version has.
func (p *pass) clearLeftovers(ctx context.Context) error {
	if err := p.clearSnapshots(ctx); err != nil {
		return err
	}
	o := p.cached
	if l := leftoversOf(o); len(l.versions)+len(l.aliases)+len(l.restored) == 0 {
		return nil
	}
	// The watch of Functions may be behind those of the other kinds.
	fn, err := find[fissionv1.Function](ctx, p.store.Client, p.key.Namespace, p.key.Name)
	if err != nil {
		return err
	}
	o.Function = fn
	l := leftoversOf(o)
	var errs []error
	for _, alias := range l.aliases {
		errs = append(errs, p.store.deleteExact(ctx, alias))
	}
	for _, v := range l.restored {
		errs = append(errs, p.rebind(ctx, v, fn))
	}
	return errors.Join(append(errs, p.store.Delete(ctx, l.versions...))...)
}

// rebind makes a restored version one of fn. A version cannot be changed, so that means creating it again.
func (p *pass) rebind(ctx context.Context, v *fissionv1.FunctionVersion, fn *fissionv1.Function) error {
	again := &fissionv1.FunctionVersion{Spec: *v.Spec.DeepCopy()}
	again.ObjectMeta = metav1.ObjectMeta{Namespace: v.Namespace, Name: v.Name, Annotations: v.Annotations}
	for name, value := range v.Labels {
		metav1.SetMetaDataLabel(&again.ObjectMeta, name, value)
	}
	again.BindTo(fn.UID)
	if err := p.store.deleteExact(ctx, v); err != nil {
		return err
	}
	return p.store.putBack(ctx, again.DeepCopy())
}

// clearSnapshots deletes the Packages whose version is gone, unless a function runs them.
func (p *pass) clearSnapshots(ctx context.Context) error {
	for _, pkg := range p.snapshots.Get(p.key.Namespace, p.key.Name) {
		owner := owningVersion(pkg)
		owns := func(v *fissionv1.FunctionVersion) bool { return v != nil && v.UID == owner.UID }
		if slices.ContainsFunc(p.cached.Versions, owns) || len(p.functions.Get(pkg.Namespace, pkg.Name)) > 0 {
			continue
		}
		v, err := find[fissionv1.FunctionVersion](ctx, p.store.Client, pkg.Namespace, owner.Name)
		if err == nil && v == nil { // one that Prune has put back has another UID, and still needs the Package
			err = p.store.deleteExact(ctx, pkg)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// functionsOfSnapshot returns the name of the function whose version owns a Package, if one does.
func functionsOfSnapshot(pkg *fissionv1.Package) []string {
	version := owningVersion(pkg).Name
	if at := strings.LastIndex(version, "-v"); at > 0 {
		return []string{version[:at]}
	}
	return nil
}
