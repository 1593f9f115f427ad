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
	"github.com/tenon-faas/tenon/internal/live"
	"github.com/tenon-faas/tenon/internal/refusal"
	"github.com/tenon-faas/tenon/internal/runtimes"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// Function is a Function with what belongs to it. Any of the rest may be nil.
type Function struct {
	*fissionv1.Function
	Settings    *tenonv1.FunctionSettings
	Package     *fissionv1.Package
	Environment *fissionv1.Environment
	// Trigger is the console's own, or else the first that leads to it.
	Trigger *fissionv1.HTTPTrigger
	// Live is set on the result of a change that every router has.
	Live bool
	// overwrites is set on an update whose Package takes the place and name of the one before.
	overwrites bool
}

// Find returns only the Function.
func (s *Service) Find(ctx context.Context, t tenant.Tenant, name string) (*fissionv1.Function, error) {
	fn, err := find[fissionv1.Function](ctx, s.Client, t, name)
	if fn == nil && err == nil {
		err = refusal.NotFound("function", name)
	}
	return fn, err
}

// Get returns a function.
func (s *Service) Get(ctx context.Context, t tenant.Tenant, name string) (*Function, error) {
	for before := (*Function)(nil); ; {
		f, err := s.read(ctx, t, name)
		// An update may have replaced the Package between two reads.
		if err != nil || f.Package != nil || before != nil && before.Generation == f.Generation {
			return f, err
		}
		before = f
	}
}

func (s *Service) read(ctx context.Context, t tenant.Tenant, name string) (*Function, error) {
	fn, err := s.Find(ctx, t, name)
	if err != nil {
		return nil, err
	}
	f := &Function{Function: fn}
	var triggers fissionv1.HTTPTriggerList
	var reads errgroup.Group
	reads.Go(func() error { return s.List(ctx, t, &triggers) })
	reads.Go(func() (err error) {
		f.Settings, err = find[tenonv1.FunctionSettings](ctx, s.Client, t, name)
		return err
	})
	reads.Go(func() (err error) {
		f.Package, err = find[fissionv1.Package](ctx, s.Client, t, fn.Spec.Package.PackageRef.Name)
		return err
	})
	reads.Go(func() (err error) {
		f.Environment, err = find[fissionv1.Environment](ctx, s.Client, t, fn.Spec.Environment.Name)
		return err
	})
	err = reads.Wait()
	f.Trigger = triggerOf(name, triggers.Items)
	return f, err
}

// All returns every function and TimeTrigger of a tenant, by name.
func (s *Service) All(ctx context.Context, t tenant.Tenant) ([]*Function, []fissionv1.TimeTrigger, error) {
	var environments fissionv1.EnvironmentList
	have, err := s.inventory(ctx, t)
	if err = cmp.Or(err, s.List(ctx, t, &environments)); err != nil {
		return nil, nil, err
	}
	all := make([]*Function, len(have.functions.Items))
	for i := range all {
		fn := &have.functions.Items[i]
		all[i] = &Function{
			Function: fn, Settings: byName(have.settings.Items, fn.Name), Trigger: triggerOf(fn.Name, have.triggers.Items),
			Package: byName(have.packages.Items, fn.Spec.Package.PackageRef.Name), Environment: byName(environments.Items, fn.Spec.Environment.Name),
		}
	}
	return all, have.timers.Items, nil
}

// inventory is what a tenant has.
type inventory struct {
	functions fissionv1.FunctionList
	settings  tenonv1.FunctionSettingsList
	packages  fissionv1.PackageList
	triggers  fissionv1.HTTPTriggerList
	timers    fissionv1.TimeTriggerList
}

func (s *Service) inventory(ctx context.Context, t tenant.Tenant) (*inventory, error) {
	have := &inventory{}
	var reads errgroup.Group
	for _, list := range []client.ObjectList{&have.functions, &have.settings, &have.packages, &have.triggers, &have.timers} {
		reads.Go(func() error { return s.List(ctx, t, list) })
	}
	return have, reads.Wait()
}

func byName[T any, P interface {
	*T
	client.Object
}](items []T, name string) P {
	for i := range items {
		if obj := P(&items[i]); obj.GetName() == name {
			return obj
		}
	}
	return nil
}

func leadsTo(ref fissionv1.FunctionReference, name string) bool {
	weights := ref.Weights()
	_, ok := weights[name]
	return ok && len(weights) == 1
}

func triggerName(function string) string {
	return strings.TrimRight(function[:min(len(function), maxName)], "-") + "-route"
}

func triggerOf(function string, triggers []fissionv1.HTTPTrigger) (found *fissionv1.HTTPTrigger) {
	for i, trigger := range triggers {
		if leadsTo(trigger.Spec.FunctionReference, function) && (found == nil || trigger.Name == triggerName(function)) {
			found = &triggers[i]
		}
	}
	return found
}

// Language returns that of the function's environment, or "".
func (f *Function) Language() runtimes.Language {
	if f.Environment == nil {
		return ""
	}
	image := f.Environment.Spec.Runtime.Image
	language, _ := runtimes.ForImage(image)
	if named := runtimes.Language(strings.TrimSuffix(f.Environment.Name, "-env")); slices.Contains(runtimes.Languages(), named) {
		language = cmp.Or(language, named)
	}
	return cmp.Or(language, runtimes.ForStockImage(image))
}

// ExpiresAt returns the zero time for a function that stays.
func (f *Function) ExpiresAt() time.Time {
	if !f.Settings.MadeFor(f.Function) || f.Settings.Spec.ExpiresAt == nil {
		return time.Time{}
	}
	return f.Settings.Spec.ExpiresAt.Time
}

// UpdatedAt returns when the function or its settings were last written, by whatever client.
func (f *Function) UpdatedAt() time.Time {
	last, writes := f.CreationTimestamp.Time, slices.Clone(f.ManagedFields)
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
func (s *Service) Code(ctx context.Context, f *Function) (string, error) {
	if f.Package == nil || FilenameOf(f.Package) != "" {
		return "", nil
	}
	return s.text(ctx, sent(f.Package))
}

// await sets Live once calls see the function as it is in f.
func (s *Service) await(ctx context.Context, f *Function) {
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
	f.Live = s.Witnesses.Await(context.WithoutCancel(ctx), change)
}
