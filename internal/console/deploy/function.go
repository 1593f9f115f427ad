package deploy

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/call/live"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// Function is a Function object with the objects that belong to it. Any of those may be nil.
type Function struct {
	*fissionv1.Function
	Settings    *tenonv1.FunctionSettings
	Package     *fissionv1.Package
	Environment *fissionv1.Environment
	// Trigger is the one that the console made, or else the first by name that leads only to the function.
	Trigger *fissionv1.HTTPTrigger
	// Live is set on the result of a change once every router and the executor have seen the change.
	Live bool
	// overwrites is set on an update that writes its code into the function's present Package. See addPackage.
	overwrites bool
}

// Find returns only the Function object.
func (o *Objects) Find(ctx context.Context, t tenant.Tenant, name string) (*fissionv1.Function, error) {
	fn, err := find[fissionv1.Function](ctx, o.Client, t, name)
	if fn == nil && err == nil {
		err = apierror.NotFound("function", name)
	}
	return fn, err
}

// Get returns a function with the objects that belong to it.
func (o *Objects) Get(ctx context.Context, t tenant.Tenant, name string) (*Function, error) {
	var previous *Function
	for {
		f, err := o.read(ctx, t, name)
		if err != nil || f.Package != nil {
			return f, err
		}
		// An update may have replaced the Package between the reads of the Function and of the Package.
		// The Package is really missing only if the Function has not changed since the last try.
		if previous != nil && previous.Generation == f.Generation {
			return f, nil
		}
		previous = f
	}
}

func (o *Objects) read(ctx context.Context, t tenant.Tenant, name string) (*Function, error) {
	fn, err := o.Find(ctx, t, name)
	if err != nil {
		return nil, err
	}
	f := &Function{Function: fn}
	var reads errgroup.Group
	reads.Go(func() (err error) {
		f.Trigger, err = o.mainTrigger(ctx, t, name)
		return err
	})
	reads.Go(func() (err error) {
		f.Settings, err = find[tenonv1.FunctionSettings](ctx, o.Client, t, name)
		return err
	})
	reads.Go(func() (err error) {
		f.Package, err = find[fissionv1.Package](ctx, o.Client, t, fn.Spec.Package.PackageRef.Name)
		return err
	})
	reads.Go(func() (err error) {
		f.Environment, err = find[fissionv1.Environment](ctx, o.Client, t, fn.Spec.Environment.Name)
		return err
	})
	return f, reads.Wait()
}

// mainTrigger returns what [Function.Trigger] holds.
func (o *Objects) mainTrigger(ctx context.Context, t tenant.Tenant, function string) (*fissionv1.HTTPTrigger, error) {
	own, err := find[fissionv1.HTTPTrigger](ctx, o.Client, t, triggerName(function))
	if err != nil || own != nil && leadsTo(own.Spec.FunctionReference, function) {
		return own, err
	}
	triggers, err := o.triggersOf(ctx, t, function)
	if len(triggers) == 0 {
		return nil, err
	}
	return &triggers[0], nil
}

// All returns every function and TimeTrigger of a tenant, by name. The Packages come without their code and
// their build logs, and are good only for telling a function's state.
func (o *Objects) All(ctx context.Context, t tenant.Tenant) ([]*Function, []fissionv1.TimeTrigger, error) {
	var all []*Function
	var timers []fissionv1.TimeTrigger
	settings := map[string]*tenonv1.FunctionSettings{}
	packages := map[string]*fissionv1.Package{}
	environments := map[string]*fissionv1.Environment{}
	triggers := map[string]*fissionv1.HTTPTrigger{}
	visit := func(item client.Object) error {
		switch obj := item.DeepCopyObject().(type) {
		case *fissionv1.Function:
			all = append(all, &Function{Function: obj})
		case *tenonv1.FunctionSettings:
			settings[obj.Name] = obj
		case *fissionv1.Package:
			packages[obj.Name] = withoutCode(obj)
		case *fissionv1.Environment:
			environments[obj.Name] = obj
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
		return nil
	}
	for _, kind := range []client.ObjectList{
		&fissionv1.FunctionList{}, &tenonv1.FunctionSettingsList{}, &fissionv1.PackageList{},
		&fissionv1.EnvironmentList{}, &fissionv1.TimeTriggerList{}, &fissionv1.HTTPTriggerList{},
	} {
		if err := o.Each(ctx, t, kind, visit); err != nil {
			return nil, nil, err
		}
	}
	for _, f := range all {
		f.Settings = settings[f.Name]
		f.Trigger = triggers[f.Name]
		f.Package = packages[f.Spec.Package.PackageRef.Name]
		f.Environment = environments[f.Spec.Environment.Name]
	}
	return all, timers, nil
}

func withoutCode(pkg *fissionv1.Package) *fissionv1.Package {
	pkg.Annotations = map[string]string{filenameAnnotation: FilenameOf(pkg)}
	pkg.ManagedFields = nil
	pkg.Status.BuildLog = ""
	pkg.Spec.Source.Strip()
	pkg.Spec.Deployment.Strip()
	return pkg
}

// leadsTo reports whether a trigger calls the named function and no other.
func leadsTo(ref fissionv1.FunctionReference, name string) bool {
	weights := ref.Weights()
	_, ok := weights[name]
	return ok && len(weights) == 1
}

func triggerName(function string) string {
	return strings.TrimRight(function[:min(len(function), maxName)], "-") + "-route"
}

// Language returns the language of the function's environment, or "" if Tenon does not know it.
func (f *Function) Language() runtimes.Language {
	if f.Environment == nil {
		return ""
	}
	image := f.Environment.Spec.Runtime.Image
	language, _ := runtimes.ForImage(image)
	byName := runtimes.Language(strings.TrimSuffix(f.Environment.Name, "-env"))
	if slices.Contains(runtimes.Languages(), byName) {
		language = cmp.Or(language, byName)
	}
	return cmp.Or(language, runtimes.ForStockImage(image))
}

// ExpiresAt returns when the function is deleted, or the zero time if it never is.
func (f *Function) ExpiresAt() time.Time {
	if !f.Settings.MadeFor(f.Function) || f.Settings.Spec.ExpiresAt == nil {
		return time.Time{}
	}
	return f.Settings.Spec.ExpiresAt.Time
}

// UpdatedAt returns when the function or its settings were last written, by whatever client.
func (f *Function) UpdatedAt() time.Time {
	last := f.CreationTimestamp.Time
	writes := slices.Clone(f.ManagedFields)
	if f.Settings != nil {
		writes = append(writes, f.Settings.ManagedFields...)
	}
	for _, write := range writes {
		if write.Subresource == "" && write.Time != nil && write.Time.After(last) {
			last = write.Time.Time
		}
	}
	return last
}

// Code returns a function's code, or "" if that is a zip.
func (w *Writer) Code(ctx context.Context, f *Function) (string, error) {
	if f.Package == nil || FilenameOf(f.Package) != "" {
		return "", nil
	}
	return w.readText(ctx, sourceOf(f.Package))
}

// awaitLive waits until calls see the function as it is in f, and sets f.Live to whether they do.
func (w *Writer) awaitLive(ctx context.Context, f *Function) {
	change := live.Change{Namespace: f.Namespace, Function: live.Written(f.Function)}
	if f.Settings != nil {
		change.Settings = live.Written(f.Settings)
	}
	if f.overwrites {
		change.Package = live.Written(f.Package)
	}
	if f.Trigger != nil {
		change.Triggers = []live.Version{live.Written(f.Trigger)}
	}
	f.Live = w.Observers.Await(context.WithoutCancel(ctx), change)
}
