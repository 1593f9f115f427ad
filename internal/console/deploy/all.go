package deploy

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/console/versioning"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// All returns every function and TimeTrigger of a tenant, by name. They are good only for telling a function's state:
// the Packages come without their code and their build logs, and versions that nothing points at without their
// settings.
func (o *Objects) All(ctx context.Context, t tenant.Tenant) ([]*Function, []fissionv1.TimeTrigger, error) {
	all, err := o.allVersioned(ctx, t)
	if err != nil {
		return nil, nil, err
	}
	var timers []fissionv1.TimeTrigger
	packages := map[string]*fissionv1.Package{}
	environments := map[string]*fissionv1.Environment{}
	triggers := map[string]*fissionv1.HTTPTrigger{}
	canaries := map[string]*fissionv1.CanaryConfig{}
	visit := func(item client.Object) {
		switch obj := item.(type) {
		case *fissionv1.Package:
			packages[obj.Name] = withoutCode(obj)
		case *fissionv1.Environment:
			environments[obj.Name] = obj
		case *fissionv1.CanaryConfig:
			canaries[obj.Name] = obj
		case *fissionv1.TimeTrigger:
			timers = append(timers, *obj)
		case *fissionv1.HTTPTrigger:
			weights := obj.Spec.FunctionReference.Weights()
			for function := range weights {
				if len(weights) == 1 && (triggers[function] == nil || obj.Name == triggerName(function)) {
					triggers[function] = obj
				}
			}
		}
	}
	err = o.eachCopy(ctx, t, visit, &fissionv1.PackageList{}, &fissionv1.EnvironmentList{},
		&fissionv1.TimeTriggerList{}, &fissionv1.HTTPTriggerList{}, &fissionv1.CanaryConfigList{})
	if err != nil {
		return nil, nil, err
	}
	for _, f := range all {
		f.Canary = canaries[RolloutName(f.Name)]
		f.Trigger = triggers[f.Name]
		f.Package = packages[f.Spec.Package.PackageRef.Name]
		f.Environment = environments[f.Spec.Environment.Name]
	}
	return all, timers, nil
}

// allVersioned is All with only the settings, versions and aliases. The versions are in no order.
func (o *Objects) allVersioned(ctx context.Context, t tenant.Tenant) (all []*Function, err error) {
	named := map[string]*Function{}
	visit := func(item client.Object) {
		switch obj := item.(type) {
		case *fissionv1.Function:
			named[obj.Name] = &Function{Function: obj}
			all = append(all, named[obj.Name])
		case *tenonv1.FunctionSettings:
			if f := named[obj.Name]; f != nil {
				f.Settings = obj
			}
		case *fissionv1.FunctionAlias:
			if f := named[obj.Spec.FunctionName]; f != nil {
				f.Aliases = append(f.Aliases, obj)
			}
		case *fissionv1.FunctionVersion:
			if f := named[obj.Spec.FunctionName]; f != nil && obj.Of(f.Function) {
				f.Versions = append(f.Versions, slimmed(f, obj))
			}
		}
	}
	// The versions come after the pointers, so none that a pointer names is too new to be listed.
	err = o.eachCopy(ctx, t, visit, &fissionv1.FunctionList{}, &tenonv1.FunctionSettingsList{},
		&fissionv1.FunctionAliasList{}, &fissionv1.FunctionVersionList{})
	return all, err
}

// eachCopy visits copies of the tenant's objects, kind by kind, so that those which are kept hold no page in memory.
func (o *Objects) eachCopy(
	ctx context.Context, t tenant.Tenant, visit func(client.Object), kinds ...client.ObjectList,
) error {
	for _, kind := range kinds {
		err := o.Each(ctx, t, kind, func(item client.Object) error {
			visit(item.DeepCopyObject().(client.Object))
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// slimmed drops the settings of a version that none of f's pointers names.
func slimmed(f *Function, v *fissionv1.FunctionVersion) *fissionv1.FunctionVersion {
	v.ManagedFields = nil
	pointedAt := f.Annotations[tenonv1.VersionAnnotation] == v.Name
	for _, alias := range f.Aliases {
		pointedAt = pointedAt || alias.Primary() == v.Name || alias.Spec.SecondaryVersion == v.Name
	}
	if !pointedAt {
		v.Spec.Settings = nil
	}
	return v
}

func withoutCode(pkg *fissionv1.Package) *fissionv1.Package {
	pkg.Annotations = map[string]string{
		versioning.FilenameAnnotation: versioning.FilenameOf(pkg),
		versioning.DigestAnnotation:   versioning.DigestOf(pkg),
	}
	versioning.MarkWritten(pkg)
	pkg.ManagedFields = nil
	pkg.Status.BuildLog = ""
	pkg.Spec.Source.Strip()
	pkg.Spec.Deployment.Strip()
	return pkg
}
