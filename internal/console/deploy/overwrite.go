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

// addPackage creates the Package of an update. Where a quota has no room for it, the
// update is turned into one that overwrites the function's present Package.
func (s *Service) addPackage(ctx context.Context, t tenant.Tenant, before, after *Function) error {
	err := s.Client.Create(ctx, after.Package)
	if _, exceeded := quota.AsExceeded(err); !exceeded && !quota.Unsettled(err) {
		return err
	}
	if before.Package == nil {
		return quota.Create(ctx, s.Client, after.Package)
	}
	shared, err := s.inUse(ctx, t, before.Package.Name, before.Name, live.Version{})
	if err != nil {
		return err
	}
	if shared {
		return quota.Create(ctx, s.Client, after.Package)
	}
	name, revisions := before.Package.Name, after.Settings.Spec.Revisions
	for i := range revisions {
		if revisions[i].Package == name {
			revisions[i].Package = "" // or it would pass for the current one
		}
	}
	revisions[len(revisions)-1].Package = name
	after.Package.Name, after.Spec.Package.PackageRef, after.overwrites = name, before.Spec.Package.PackageRef, true
	return nil
}

// overwrite is not put off by a build that has written to the Package meanwhile.
func (s *Service) overwrite(ctx context.Context, before, after *fissionv1.Package) error {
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
	return s.Client.Patch(ctx, after, client.RawPatch(types.JSONPatchType, patch))
}
