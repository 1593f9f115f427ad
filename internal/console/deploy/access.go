package deploy

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/call/live"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// An update of the code is several writes, and its build may fail. So that access which
// came with one code never applies to another, it goes in three steps:
//
//  1. What narrows access is written, and confirmed by the routers and the executor.
//     What widens it, and the variables, are recorded as pending for the new Package.
//  2. The Function is pointed at that Package. Its instances get the pending variables.
//  3. Once it is built, and no call can reach the old code, the pending settings are applied.
//
// Wherever that stops, the code that serves has no more access than it was given.

// accessOf returns who can call f, and which secrets it gets.
func accessOf(f *Function) *tenonv1.Access {
	access := &tenonv1.Access{PublicAsync: f.Settings.StoresPublicCalls(f.Function)}
	if f.Trigger != nil {
		access.Public = !f.Settings.Private(f.Function)
		access.Route, access.Methods = RouteOf(&f.Trigger.Spec), f.Trigger.Spec.AllMethods()
	}
	if f.Settings != nil {
		access.Secrets = secretsIn(f.Settings.Spec.Variables)
	}
	return access
}

// secretsIn returns the names of the console's secrets that the variables hold.
func secretsIn(variables []tenonv1.Variable) (names []string) {
	for _, v := range variables {
		if ref := v.SecretKeyRef; ref != nil && ref.Name == SecretName {
			names = append(names, ref.Key)
		}
	}
	return names
}

// restrict takes from f, in memory, the access that an earlier revision did not have.
// had is nil for a revision that has no record of it.
func restrict(f *Function, had *tenonv1.Access) {
	if had == nil {
		return
	}
	spec := &f.Settings.Spec
	spec.Variables = slices.DeleteFunc(spec.Variables, func(v tenonv1.Variable) bool {
		ref := v.SecretKeyRef
		return ref != nil && ref.Name == SecretName && !slices.Contains(had.Secrets, ref.Key)
	})
	if !had.PublicAsync && f.Settings.StoresPublicCalls(f.Function) {
		spec.PublicAsync = new(false)
	}
	if f.Trigger == nil {
		return
	}
	if !had.Public {
		spec.Public = new(false)
	}
	methods := intersect(f.Trigger.Spec.AllMethods(), had.Methods)
	if len(methods) == 0 {
		methods = had.Methods
	}
	setRoute(&f.Trigger.Spec, had.Route, methods)
}

func intersect(a, b []string) []string {
	return slices.DeleteFunc(slices.Clone(a), func(item string) bool { return !slices.Contains(b, item) })
}

// setRoute leaves what is empty, or the same, as it is.
func setRoute(spec *fissionv1.HTTPTriggerSpec, route string, methods []string) {
	if len(methods) > 0 && !slices.Equal(methods, spec.AllMethods()) {
		spec.Method, spec.Methods = "", methods
	}
	if route == "" || route == RouteOf(spec) {
		return
	}
	spec.RelativeURL, spec.Prefix = route, ""
	if path, below := strings.CutSuffix(route, "/*"); below {
		spec.RelativeURL, spec.Prefix = "", path
	}
}

// stage turns after, which has new code, into what may be written while the old code serves: it moves
// the variables, and all that widens access, into the pending settings. It reports whether access narrows.
func stage(before, after *Function, rollback bool) (narrows bool) {
	spec := &after.Settings.Spec
	pending := &tenonv1.PendingSettings{
		Package: after.Package.Name, Digest: tenonv1.CodeDigest(after.Package), Variables: spec.Variables,
	}
	spec.Pending, spec.Variables = nil, nil
	if before.Settings != nil {
		spec.Variables = before.Settings.Spec.Variables
	}
	secrets := secretsIn(spec.Variables)
	narrows = len(intersect(secrets, secretsIn(pending.Variables))) < len(secrets)

	wasPrivate, private := before.Settings.Private(before.Function), after.Settings.Private(after.Function)
	if wasPrivate && !private {
		spec.Public, pending.Public = new(false), true
	}
	narrows = narrows || private && !wasPrivate
	if after.Settings.StoresPublicCalls(after.Function) && !before.Settings.StoresPublicCalls(before.Function) {
		spec.PublicAsync, pending.PublicAsync = new(false), true
	}

	if wanted := after.Trigger; wanted != nil {
		after.Trigger = before.Trigger.DeepCopy()
		if after.Trigger != nil {
			had := after.Trigger.Spec.AllMethods()
			kept := intersect(had, wanted.Spec.AllMethods())
			setRoute(&after.Trigger.Spec, "", kept)
			narrows = narrows || len(kept) < len(had)
		}
		if after.Trigger == nil || !sameRoute(&after.Trigger.Spec, &wanted.Spec) {
			pending.Route, pending.Methods = RouteOf(&wanted.Spec), wanted.Spec.Methods
		}
	}
	if rollback && !private && pending.Route != "" {
		// The present route came with later code, so the function is private until it has its own back.
		spec.Public, pending.Public, narrows = new(false), true, true
	}
	widens := pending.Public || pending.PublicAsync || pending.Route != ""
	if widens || !equality.Semantic.DeepEqual(pending.Variables, spec.Variables) {
		spec.Pending = pending
	}
	return narrows
}

func sameRoute(a, b *fissionv1.HTTPTriggerSpec) bool {
	return RouteOf(a) == RouteOf(b) && slices.Equal(a.AllMethods(), b.AllMethods())
}

// amend makes a change of the settings alone hold for the code that is on its way, too.
func (c *Changes) amend(pending *tenonv1.PendingSettings) (err error) {
	if c.Public != nil {
		pending.Public = false
	}
	if c.PublicAsync != nil {
		pending.PublicAsync = false
	}
	if c.Route != "" {
		pending.Route = ""
	}
	if len(c.Methods) > 0 {
		pending.Methods = nil
	}
	if c.Env != nil || c.Secrets != nil {
		pending.Variables, err = c.mergeVariables(pending.Variables)
	}
	return err
}

// confirm returns once the routers and the executor have the narrower access of after, with the code of before.
func (s *Service) confirm(ctx context.Context, before, after *Function) error {
	staged := &Function{Function: before.Function, Settings: after.Settings, Trigger: after.Trigger}
	s.await(ctx, staged)
	if !staged.Live {
		return unconfirmed("the narrower access is saved")
	}
	return nil
}

func unconfirmed(what string) error {
	return &apierror.Error{
		Status: http.StatusServiceUnavailable, RetryAfter: time.Second,
		Message: what + ", but a router or the controller has not confirmed it, so the code is unchanged; send it again",
	}
}

// Waiting reports whether settings that came with f's code have yet to be applied.
func (f *Function) Waiting() bool {
	return f.Settings.PendingFor(f.Package) != nil && f.Package.BuildState() != fissionv1.BuildFailed
}

// pendingDue reports whether the build that pending settings wait for has ended, or none is needed.
func pendingDue(settings *tenonv1.FunctionSettings, pkg *fissionv1.Package) bool {
	if settings.PendingFor(pkg) == nil {
		return false
	}
	state := pkg.BuildState()
	return state != fissionv1.BuildPending && state != fissionv1.BuildRunning
}

// settle applies the pending settings of f if they are due, or drops them if its build has failed, and updates f.
// They stay if the code cannot be confirmed as live. An update of the code writes the settings before
// the Function, so their version shows whether f is still current.
func (s *Service) settle(ctx context.Context, t tenant.Tenant, f *Function) error {
	if !pendingDue(f.Settings, f.Package) {
		return nil
	}
	settings := f.Settings.DeepCopy()
	if f.Waiting() {
		change := live.Change{
			Namespace: t.Name, Function: live.Written(f.Function),
			Settings: live.Written(f.Settings), Package: live.Written(f.Package),
		}
		if !s.Witnesses.Await(ctx, change) {
			return nil
		}
		if err := s.applyRoute(ctx, t, f, settings); err != nil {
			return err
		}
		settings.Spec.Variables = settings.Spec.Pending.Variables
		if settings.Spec.Pending.Public {
			settings.Spec.Public = new(true)
		}
		if settings.Spec.Pending.PublicAsync {
			settings.Spec.PublicAsync = new(true)
		}
	}
	settings.Spec.Pending = nil
	if err := s.Client.Update(ctx, settings); err != nil {
		return err
	}
	f.Settings = settings
	return nil
}

// applyRoute gives f's trigger the pending route and methods. If another trigger has taken those meanwhile, the
// function keeps its route, and does not become public on it.
func (s *Service) applyRoute(ctx context.Context, t tenant.Tenant, f *Function, settings *tenonv1.FunctionSettings) error {
	pending := settings.Spec.Pending
	if pending.Route == "" && len(pending.Methods) == 0 {
		return nil
	}
	trigger := f.Trigger.DeepCopy()
	if trigger == nil {
		trigger = newTrigger(t, f.Name)
	}
	setRoute(&trigger.Spec, pending.Route, pending.Methods)
	if !pending.Applying {
		// This write fails if an update has dropped the pending settings. One that comes later completes them first.
		pending.Applying = true
		if err := s.Client.Update(ctx, settings); err != nil {
			return err
		}
	}
	err := s.checkRoute(ctx, t, trigger)
	switch {
	case err != nil:
	case f.Trigger == nil:
		err = s.createNew(ctx, "HTTP trigger", trigger)
	default:
		err = s.Client.Patch(ctx, trigger, client.MergeFromWithOptions(f.Trigger, client.MergeFromWithOptimisticLock{}))
	}
	if apierror.Has(err, http.StatusConflict) || f.Trigger == nil && apierrors.IsForbidden(err) {
		s.Log.Warn("new code keeps the old route", "namespace", t.Name, "function", f.Name, "error", err)
		settings.Spec.Pending.Public = false
		return nil
	}
	if err == nil {
		f.Trigger = trigger
	}
	return err
}

// settled returns a function after [Service.settle].
func (s *Service) settled(ctx context.Context, t tenant.Tenant, name string) (f *Function, err error) {
	err = untilNoConflict(func() error {
		f, err = s.Get(ctx, t, name)
		if err != nil {
			return err
		}
		return s.settle(ctx, t, f)
	})
	return f, err
}
