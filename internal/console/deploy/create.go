package deploy

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

const (
	// CreatingAnnotation is on the settings until the function's other objects exist. For that time the settings expire
	// after UnfinishedTTL, so the janitor soon removes what a console leaves if it dies half-way.
	CreatingAnnotation = "tenon.dev/creating"
	// UnfinishedTTL is the time after which no create or update can still be writing.
	UnfinishedTTL = WriteTimeout + 15*time.Second

	// defaultTimeout is in seconds.
	defaultTimeout = 60
	maxInstances   = 20
)

// NewFunction is a function to create. It has a Language, or the name of an Environment.
type NewFunction struct {
	Name, Language, Environment string
	Code                        Code
	Changes
}

// Create makes a function, or leaves nothing behind.
func (w *Writer) Create(ctx context.Context, t tenant.Tenant, n NewFunction) (*Function, error) {
	f, err := w.draft(ctx, t, n)
	if err != nil {
		return nil, err
	}
	code, err := w.storeCode(ctx, t, f, n.Code)
	if err != nil {
		return nil, err
	}
	f.Package = code.newPackage(t, f, n.Name+"-pkg")
	f.Spec.Package.PackageRef.Reference = fissionv1.Reference{Namespace: t.Name, Name: f.Package.Name}
	f.Settings.Spec.Revisions = f.History()
	err = w.withTenantLock(ctx, t, func(ctx context.Context) error { return w.createObjects(ctx, t, f) })
	if err != nil {
		w.releaseArchives(ctx, t, blobsOf(code.archive))
		return nil, err
	}
	w.awaitLive(ctx, f)
	return f, nil
}

// draft returns every object of a new function but its Package, and writes none of them.
func (w *Writer) draft(ctx context.Context, t tenant.Tenant, n NewFunction) (f *Function, err error) {
	if err := checkName(n.Name, maxName); err != nil {
		return nil, err
	}
	f = &Function{Function: &fissionv1.Function{ObjectMeta: labelledMeta(t, n.Name, n.Name)}}
	if f.Environment, err = w.findEnvironment(ctx, t, n); err != nil {
		return nil, err
	}
	pair := strings.ToLower(rand.Text())
	f.Annotations = map[string]string{tenonv1.PairAnnotation: pair}
	f.Spec = specFor(f.Language())
	f.Spec.FunctionTimeout = min(defaultTimeout, w.limitsOf(t).timeout)
	f.Spec.Environment = fissionv1.Reference{Namespace: t.Name, Name: f.Environment.Name}
	f.Settings = &tenonv1.FunctionSettings{ObjectMeta: labelledMeta(t, n.Name, n.Name)}
	f.Settings.Spec.Public = new(false)
	f.Settings.Annotations = map[string]string{tenonv1.PairAnnotation: pair}
	f.Trigger = newTrigger(t, n.Name)
	return f, w.apply(ctx, t, f, n.Changes)
}

// specFor returns the spec of a new function, with the defaults of its language.
func specFor(language runtimes.Language) fissionv1.FunctionSpec {
	spec := fissionv1.FunctionSpec{Concurrency: maxInstances, RequestsPerPod: 1}
	spec.InvokeStrategy.StrategyType = "execution"
	spec.InvokeStrategy.ExecutionStrategy.ExecutorType = fissionv1.ExecutorPool
	switch language {
	case runtimes.NodeJS, runtimes.Go:
		spec.RequestsPerPod = 50
	case runtimes.Python, runtimes.Ruby:
		spec.RequestsPerPod = 8
	}
	switch language {
	case runtimes.Python:
		spec.Package.FunctionName = "main.main"
	case runtimes.NodeJS:
		spec.Package.FunctionName = "main"
	}
	return spec
}

func newTrigger(t tenant.Tenant, function string) *fissionv1.HTTPTrigger {
	trigger := &fissionv1.HTTPTrigger{ObjectMeta: labelledMeta(t, function, triggerName(function))}
	trigger.Spec = fissionv1.HTTPTriggerSpec{
		RelativeURL: "/" + t.Prefix() + "/" + function, Methods: []string{http.MethodGet},
		FunctionReference: fissionv1.FunctionReference{Type: fissionv1.ReferenceByName, Name: function},
	}
	return trigger
}

// findEnvironment returns a new function's Environment. The result has no UID if it has yet to be created.
func (w *Writer) findEnvironment(ctx context.Context, t tenant.Tenant, n NewFunction) (*fissionv1.Environment, error) {
	language := runtimes.Language(n.Language)
	if n.Environment == "" && !slices.Contains(runtimes.Languages(), language) {
		return nil, apierror.Invalid("language is %.80q; use python, nodejs, go, php or ruby", n.Language)
	}
	name := cmp.Or(n.Environment, n.Language+"-env")
	env, err := find[fissionv1.Environment](ctx, w.Client, t, name)
	if env != nil || err != nil {
		return env, err
	}
	text, ours := strings.CutSuffix(name, "-env")
	language = runtimes.Language(text)
	if !ours || !slices.Contains(runtimes.Languages(), language) {
		return nil, apierror.Invalid("there is no environment %.80q; send language in its place", name)
	}
	return &fissionv1.Environment{ObjectMeta: objectMeta(t, name), Spec: fissionv1.EnvironmentSpec{
		Version: 3, Poolsize: 1, Runtime: fissionv1.Runtime{Image: language.Image()},
	}}, nil
}

// createObjects writes a new function. The settings come first, as a placeholder that reserves the name. If a later
// write fails, it removes what it has written.
func (w *Writer) createObjects(ctx context.Context, t tenant.Tenant, f *Function) error {
	if err := w.prepareCreate(ctx, t, f); err != nil {
		return err
	}
	placeholder := f.Settings.DeepCopy()
	placeholder.Annotations[CreatingAnnotation] = "true"
	placeholder.Spec.ExpiresAt = &metav1.Time{Time: time.Now().Add(UnfinishedTTL)}
	err := w.createNew(ctx, "function", placeholder)
	if err != nil {
		return err
	}
	if err = w.createRest(ctx, t, f, placeholder); err != nil {
		w.bestEffort(ctx, t, "undo a create", func(ctx context.Context) error {
			return w.removeLeftovers(ctx, t, placeholder)
		})
	}
	return err
}

// createRest writes the other objects, and then turns the placeholder into the function's settings.
func (w *Writer) createRest(
	ctx context.Context, t tenant.Tenant, f *Function, placeholder *tenonv1.FunctionSettings,
) error {
	if err := w.createNew(ctx, "HTTP trigger", f.Trigger); err != nil {
		return err
	}
	if err := w.resolveRouteRace(ctx, t, f.Trigger); err != nil {
		return err
	}
	if err := w.createNew(ctx, "package", f.Package); err != nil {
		return err
	}
	if err := w.createNew(ctx, "function", f.Function); err != nil {
		return err
	}
	if f.Environment.UID == "" { // last, since other functions may count on it as soon as it exists
		if err := client.IgnoreAlreadyExists(quota.Create(ctx, w.Client, f.Environment)); err != nil {
			return err
		}
	}
	done := placeholder.DeepCopy()
	delete(done.Annotations, CreatingAnnotation)
	done.Spec.ExpiresAt = f.Settings.Spec.ExpiresAt
	f.Settings = done
	return w.Client.Patch(ctx, done, client.MergeFrom(placeholder))
}

// prepareCreate refuses a create that is bound to fail, and removes what is left of an earlier function of the name.
func (w *Writer) prepareCreate(ctx context.Context, t tenant.Tenant, f *Function) error {
	fn, leftover, err := w.findByName(ctx, t, f.Name)
	if err != nil {
		return err
	}
	if fn != nil || leftover != nil && (leftover.Labels[FunctionLabel] == "" || beingCreated(leftover)) {
		return nameTaken("function", f.Name)
	}
	if leftover != nil {
		if err := w.removeLeftovers(ctx, t, leftover); err != nil {
			return err
		}
	}
	var problems [4]error
	var checks sync.WaitGroup
	checks.Go(func() { problems[0] = w.checkRoute(ctx, t, f.Trigger) })
	for i, kind := range []quota.Kind{quota.Functions(), quota.Packages(), quota.HTTPTriggers()} {
		checks.Go(func() { problems[1+i] = w.checkQuota(ctx, t, kind) })
	}
	checks.Wait()
	return cmp.Or(problems[:]...)
}

// beingCreated reports whether a create may still be writing the objects of these settings, which may be nil.
func beingCreated(settings *tenonv1.FunctionSettings) bool {
	if settings == nil || settings.Annotations[CreatingAnnotation] == "" {
		return false
	}
	return settings.Spec.ExpiresAt != nil && time.Now().Before(settings.Spec.ExpiresAt.Time)
}
