package deploy

import (
	"context"
	"encoding/json"
	"maps"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/call/live"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

// addPackage creates the Package of an update. If the tenant's quota allows no further Package, it turns the update
// into one that overwrites the function's present Package, provided that no other function runs that.
func (w *Writer) addPackage(ctx context.Context, t tenant.Tenant, before, after *Function) error {
	err := w.Client.Create(ctx, after.Package)
	if _, exceeded := quota.AsExceeded(err); !exceeded && !quota.IsTransient(err) {
		return err
	}
	if before.Package == nil {
		return quota.Create(ctx, w.Client, after.Package)
	}
	shared, err := w.inUse(ctx, t, before.Package.Name, before.Name, live.Version{})
	if err != nil {
		return err
	}
	if shared {
		return quota.Create(ctx, w.Client, after.Package)
	}
	name := before.Package.Name
	revisions := after.Settings.Spec.Revisions
	for i := range revisions {
		if revisions[i].Package == name {
			revisions[i].Package = "" // or History would take this revision for the current one
		}
	}
	revisions[len(revisions)-1].Package = name
	after.Package.Name = name
	after.Spec.Package.PackageRef = before.Spec.Package.PackageRef
	after.overwrites = true
	return nil
}

// overwrite replaces the content of a Package. The patch checks the UID and not the resource version, so that it
// succeeds even if a build has written to the Package meanwhile.
func (w *Writer) overwrite(ctx context.Context, before, after *fissionv1.Package) error {
	annotations := map[string]string{}
	maps.Copy(annotations, before.Annotations)
	maps.Copy(annotations, after.Annotations)
	patch, err := json.Marshal([]map[string]any{
		{"op": "test", "path": "/metadata/uid", "value": before.UID},
		{"op": "add", "path": "/metadata/annotations", "value": annotations},
		{"op": "add", "path": "/spec", "value": after.Spec},
		{"op": "add", "path": "/status", "value": after.Status},
	})
	if err != nil {
		return err
	}
	return w.Client.Patch(ctx, after, client.RawPatch(types.JSONPatchType, patch))
}
