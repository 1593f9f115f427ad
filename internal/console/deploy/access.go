package deploy

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
)

// An update of the code is several writes, and its build may fail. "Access" is who can call a function, on
// which route and methods, and which secrets it gets. So that the access which came with one version of the code
// never applies to another version, an update has three steps:
//
//  1. What narrows access is written, and confirmed by the routers and the executor.
//     What widens it, and the variables, are recorded as pending for the new Package.
//  2. The Function is pointed at that Package. Its instances get the pending variables.
//  3. Once the Package is built, and no call can reach the old code, the pending settings are applied.
//
// Wherever an update stops, the code that serves has no more access than it was given.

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
func secretsIn(variables []fissionv1.Variable) (names []string) {
	for _, v := range variables {
		if ref := v.SecretKeyRef; ref != nil && ref.Name == SecretName {
			names = append(names, ref.Key)
		}
	}
	return names
}

// restrictAccess takes from f, in memory, the access that an earlier revision did not have. had is nil for a revision
// that has no record of its access.
func restrictAccess(f *Function, had *tenonv1.Access) {
	if had == nil {
		return
	}
	spec := &f.Settings.Spec
	spec.Variables = slices.DeleteFunc(spec.Variables, func(v fissionv1.Variable) bool {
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

// setRoute gives a trigger a route and methods. It does not touch the fields of either if that is empty, or is what the
// trigger already has.
func setRoute(spec *fissionv1.HTTPTriggerSpec, route string, methods []string) {
	if len(methods) > 0 && !slices.Equal(methods, spec.AllMethods()) {
		spec.Method, spec.Methods = "", methods
	}
	if route == "" || route == RouteOf(spec) {
		return
	}
	if path, below := strings.CutSuffix(route, "/*"); below {
		spec.RelativeURL, spec.Prefix = "", path
	} else {
		spec.RelativeURL, spec.Prefix = route, ""
	}
}

// stageAccess prepares step 1. It turns after, which has new code, into what may be written while the old code still
// serves: the variables, and all that widens access, move into the pending settings. It reports whether access narrows.
func stageAccess(before, after *Function, rollback bool) (narrows bool) {
	spec := &after.Settings.Spec
	pending := &tenonv1.PendingSettings{
		Package: after.Package.Name, Digest: tenonv1.CodeDigest(after.Package), Variables: spec.Variables,
	}
	spec.Pending = nil
	spec.Variables = nil
	if before.Settings != nil {
		spec.Variables = before.Settings.Spec.Variables
	}
	secrets := secretsIn(spec.Variables)
	narrows = len(intersect(secrets, secretsIn(pending.Variables))) < len(secrets)

	wasPrivate := before.Settings.Private(before.Function)
	private := after.Settings.Private(after.Function)
	if wasPrivate && !private {
		spec.Public = new(false)
		pending.Public = true
	}
	narrows = narrows || private && !wasPrivate
	if after.Settings.StoresPublicCalls(after.Function) && !before.Settings.StoresPublicCalls(before.Function) {
		spec.PublicAsync = new(false)
		pending.PublicAsync = true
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
		// The present route came with later code, so the function stays private until the earlier route is back.
		spec.Public = new(false)
		pending.Public = true
		narrows = true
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

// amendPending applies a change of the settings alone to the pending settings too, so that the change is not undone
// when the code that is being built goes live.
func (c *Changes) amendPending(pending *tenonv1.PendingSettings) (err error) {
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

// confirmNarrowed waits until the routers and the executor have the narrower access of after, with the code of before.
// It fails if one of them does not confirm that in time.
func (w *Writer) confirmNarrowed(ctx context.Context, before, after *Function) error {
	staged := &Function{Function: before.Function, Settings: after.Settings, Trigger: after.Trigger}
	w.awaitLive(ctx, staged)
	if !staged.Live {
		return unconfirmed("the narrower access is saved")
	}
	return nil
}

// unconfirmed returns the refusal of an update whose code was not written. what says what has been saved.
func unconfirmed(what string) error {
	return &apierror.Error{
		Status: http.StatusServiceUnavailable, RetryAfter: time.Second,
		Message: what + ", but a router or the controller has not confirmed it, so the code is unchanged; " +
			"send it again",
	}
}
