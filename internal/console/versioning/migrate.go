package versioning

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/call/live"
	"github.com/tenon-faas/tenon/internal/call/versions"
)

// Releases before versions kept a function's revisions, and the settings that waited for a build, in its
// FunctionSettings. This file turns those records into versions.

const buildFailed = "the build failed"

// hasOldRecords reports whether there is anything to migrate. settings may be nil.
func hasOldRecords(settings *tenonv1.FunctionSettings) bool {
	return settings != nil && (len(settings.Spec.Revisions) > 0 || settings.Spec.Pending != nil)
}

// losesRoute reports whether pending settings ask for another route, which [Store.Adopt] drops.
func losesRoute(pending *tenonv1.PendingSettings) bool {
	return pending != nil && (pending.Route != "" || len(pending.Methods) > 0)
}

// settlePending applies the pending settings if they came with the code in pkg, which may be nil, and that has built.
// Otherwise it drops them. A pending route is always dropped, and the function then does not become public.
func (s *Store) settlePending(ctx context.Context, o *versions.Objects, pkg *fissionv1.Package) error {
	if o.Settings == nil || o.Settings.Spec.Pending == nil {
		return nil
	}
	settings := o.Settings.DeepCopy()
	settings.Spec.Pending = nil
	if pending := o.Settings.PendingFor(pkg); pending != nil && pkg.BuildState() != fissionv1.BuildFailed {
		change := live.Change{Namespace: pkg.Namespace, Function: live.Written(o.Function), Package: live.Written(pkg)}
		if !s.Observers.Await(ctx, change) { // a call may still reach the earlier code
			return unconfirmed()
		}
		settings.Spec.Variables = pending.Variables
		if pending.Public && !losesRoute(pending) {
			settings.Spec.Public = new(true)
		}
		if pending.PublicAsync {
			settings.Spec.PublicAsync = new(true)
		}
	}
	if err := s.Client.Update(ctx, settings); err != nil {
		return err
	}
	o.Settings = settings
	return nil
}

// migrate makes a version of each earlier revision, and gives present, the draft of what runs, the number and the time
// of the current one. It returns the history that the revisions make.
//
// If the current revision has failed to build, and an earlier one serves in its place, migrate makes a failed version
// of it, and returns the earlier one as serving.
func (s *Store) migrate(
	ctx context.Context, o *versions.Objects, present *Draft,
) (history []tenonv1.Past, serving *fissionv1.FunctionVersion, err error) {
	if o.Settings == nil || len(o.Settings.Spec.Revisions) == 0 {
		return nil, nil, nil
	}
	earlier := earlierRevisions(o.Settings.Spec.Revisions, present)
	standIn := standInFor(earlier, present)
	for i, r := range earlier {
		d := draftOf(r, o.Function.Name, present)
		if i == standIn {
			d.Snapshot, d.Settings = present.Snapshot, present.Settings
		}
		v := o.Version(fissionv1.VersionName(o.Function.Name, d.sequence))
		if v == nil || !sameCode(v.Spec.Code, d.Code) || i == standIn {
			v, err = s.ensure(ctx, o, d)
		}
		if err != nil {
			return nil, nil, err
		}
		if i == standIn {
			serving = v
		}
		if d.Failure == "" {
			history = append(history, tenonv1.Past{Sequence: v.Spec.Sequence, Access: r.Access})
		}
	}
	if serving != nil {
		failed := *present
		failed.from = present.from.DeepCopy()
		failed.from.Spec.Deployment = fissionv1.Archive{}
		failed.Code, failed.Failure = codeOf(failed.from), buildFailure(failed.from)
		_, err = s.ensure(ctx, o, failed)
	}
	return history, serving, err
}

// earlierRevisions returns the revisions but the current one, whose number and time it puts into present. If another
// client has given the function its Package, that counts as one more revision.
func earlierRevisions(revisions []tenonv1.Revision, present *Draft) (earlier []tenonv1.Revision) {
	present.sequence = 1
	if present.from != nil {
		present.at = present.from.CreationTimestamp
	}
	for _, r := range revisions {
		switch {
		case r.Number < 1:
		case r.Package == present.Snapshot.Package.PackageRef.Name:
			present.sequence, present.at = int64(r.Number), r.CreatedAt
		case len(r.Blobs()) > 0: // any other is of an update that was cut short
			earlier = append(earlier, r)
			present.sequence = max(present.sequence, int64(r.Number)+1)
		}
	}
	return earlier
}

// standInFor returns the index of the revision whose deployment serves because the present source has failed to build,
// or -1.
func standInFor(earlier []tenonv1.Revision, present *Draft) int {
	if present.from == nil || present.from.BuildState() != fissionv1.BuildFailed || present.Code.Deployment == nil {
		return -1
	}
	for i, r := range slices.Backward(earlier) {
		if sameBlob(r.Deployment, present.Code.Deployment) && r.Entrypoint == present.Snapshot.Package.FunctionName {
			return i
		}
	}
	return -1
}

// draftOf returns the draft of an earlier revision. It has the present settings, without the secrets that the revision
// is known not to have had.
func draftOf(r tenonv1.Revision, function string, present *Draft) Draft {
	d := Draft{
		Snapshot: present.Snapshot, Settings: present.Settings.DeepCopy(), Environment: present.Environment,
		Code:     &fissionv1.VersionCode{Source: r.Source, Deployment: r.Deployment, Filename: r.Filename},
		sequence: int64(r.Number), at: r.CreatedAt,
	}
	d.Code.Digest = textDigest(d.Code)
	d.Snapshot.Package.FunctionName = r.Entrypoint
	d.Snapshot.Package.PackageRef.Name = cmp.Or(r.Package, packageName(function, r.Number))
	d.Snapshot.Package.PackageRef.ResourceVersion = ""
	switch {
	case r.BuildFailed:
		d.Code.Deployment, d.Failure = nil, buildFailed
	case r.Deployment == nil:
		d.Failure = "it was replaced before it was built"
	}
	if r.Access != nil {
		d.Settings.Variables = slices.DeleteFunc(d.Settings.Variables, func(v fissionv1.Variable) bool {
			ref := v.SecretKeyRef
			return ref != nil && ref.Name == rbac.ConsoleSecret && !slices.Contains(r.Access.Secrets, ref.Key)
		})
	}
	return d
}

// packageName names the Package of a revision whose own was overwritten by the next.
func packageName(function string, number int) string {
	const maxStem = 63 - len("-pkg-000000")
	return fmt.Sprintf("%s-pkg-%06d", strings.TrimRight(function[:min(len(function), maxStem)], "-"), number)
}
