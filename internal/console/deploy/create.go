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

	apierrors "k8s.io/apimachinery/pkg/api/errors"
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
	// creatingAnnotation is on the settings until the rest of the function is there. They
	// expire meanwhile, so a console that dies half-way leaves nothing for long.
	creatingAnnotation = "tenon.dev/creating"
	creatingTime       = writeTimeout + 15*time.Second

	defaultTimeout = 60
	maxInstances   = 20
)

// New is a function to create. It has a Language, or the name of an Environment.
type New struct {
	Name, Language, Environment string
	Code                        Code
	Changes
}

// Create makes a function, or leaves nothing behind.
func (s *Service) Create(ctx context.Context, t tenant.Tenant, n New) (*Function, error) {
	f, err := s.draft(ctx, t, n)
	if err != nil {
		return nil, err
	}
	code, err := s.store(ctx, t, f, n.Code)
	if err != nil {
		return nil, err
	}
	f.Package = code.newPackage(t, f.Function, n.Name+"-pkg", fissionv1.Archive{})
	f.Spec.Package.PackageRef.Reference = fissionv1.Reference{Namespace: t.Name, Name: f.Package.Name}
	f.Settings.Spec.Revisions = f.History()
	if err := s.write(ctx, t, func(ctx context.Context) error { return s.create(ctx, t, f) }); err != nil {
		s.release(ctx, t, blobsOf(code.archive))
		return nil, err
	}
	s.await(ctx, f)
	return f, nil
}

// draft returns all but the Package, none of it written.
func (s *Service) draft(ctx context.Context, t tenant.Tenant, n New) (f *Function, err error) {
	if err := checkName(n.Name, maxName); err != nil {
		return nil, err
	}
	f = &Function{Function: &fissionv1.Function{ObjectMeta: madeFor(t, n.Name, n.Name)}}
	if f.Environment, err = s.environment(ctx, t, n); err != nil {
		return nil, err
	}
	pair := strings.ToLower(rand.Text())
	f.Annotations = map[string]string{tenonv1.PairAnnotation: pair}
	f.Spec = specFor(f.Language())
	f.Spec.FunctionTimeout = min(defaultTimeout, s.bounds(t).timeout)
	f.Spec.Environment = fissionv1.Reference{Namespace: t.Name, Name: f.Environment.Name}
	f.Settings = &tenonv1.FunctionSettings{ObjectMeta: madeFor(t, n.Name, n.Name), Spec: tenonv1.FunctionSettingsSpec{Public: new(false)}}
	f.Settings.Annotations = map[string]string{tenonv1.PairAnnotation: pair}
	f.Trigger = newTrigger(t, n.Name)
	return f, s.apply(ctx, t, f, n.Changes)
}

func specFor(language runtimes.Language) fissionv1.FunctionSpec {
	spec := fissionv1.FunctionSpec{Concurrency: maxInstances}
	spec.InvokeStrategy = fissionv1.InvokeStrategy{StrategyType: "execution", ExecutionStrategy: fissionv1.ExecutionStrategy{ExecutorType: fissionv1.ExecutorPool}}
	spec.Package.FunctionName = map[runtimes.Language]string{runtimes.Python: "main.main", runtimes.NodeJS: "main"}[language]
	spec.RequestsPerPod = max(1, map[runtimes.Language]int{runtimes.NodeJS: 50, runtimes.Go: 50, runtimes.Python: 8, runtimes.Ruby: 8}[language])
	return spec
}

func newTrigger(t tenant.Tenant, function string) *fissionv1.HTTPTrigger {
	return &fissionv1.HTTPTrigger{ObjectMeta: madeFor(t, function, triggerName(function)), Spec: fissionv1.HTTPTriggerSpec{
		RelativeURL: "/" + t.Prefix() + "/" + function, Methods: []string{http.MethodGet},
		FunctionReference: fissionv1.FunctionReference{Type: fissionv1.ReferenceByName, Name: function},
	}}
}

// environment returns one with no UID if it has yet to be made.
func (s *Service) environment(ctx context.Context, t tenant.Tenant, n New) (*fissionv1.Environment, error) {
	language := runtimes.Language(n.Language)
	if n.Environment == "" && !slices.Contains(runtimes.Languages(), language) {
		return nil, apierror.Invalid("language is %.80q; use python, nodejs, go, php or ruby", n.Language)
	}
	name := cmp.Or(n.Environment, n.Language+"-env")
	env, err := find[fissionv1.Environment](ctx, s.Client, t, name)
	if env != nil || err != nil {
		return env, err
	}
	text, ours := strings.CutSuffix(name, "-env")
	if language = runtimes.Language(text); !ours || !slices.Contains(runtimes.Languages(), language) {
		return nil, apierror.Invalid("there is no environment %.80q; send language in its place", name)
	}
	return &fissionv1.Environment{ObjectMeta: named(t, name), Spec: fissionv1.EnvironmentSpec{
		Version: 3, Poolsize: 1, Runtime: fissionv1.Runtime{Image: language.Image()},
	}}, nil
}

// create writes the settings first, which claims the name.
func (s *Service) create(ctx context.Context, t tenant.Tenant, f *Function) error {
	if err := s.makeRoom(ctx, t, f); err != nil {
		return err
	}
	claim := f.Settings.DeepCopy()
	claim.Annotations[creatingAnnotation], claim.Spec.ExpiresAt = "true", &metav1.Time{Time: time.Now().Add(creatingTime)}
	err := s.createNew(ctx, "function", claim)
	if err != nil {
		return err
	}
	if err = s.createRest(ctx, t, f, claim); err != nil {
		s.tidy(ctx, t, "undo a create", func(ctx context.Context) error { return s.removeLeftovers(ctx, t, claim) })
	}
	return err
}

func (s *Service) createRest(ctx context.Context, t tenant.Tenant, f *Function, claim *tenonv1.FunctionSettings) error {
	if err := s.createNew(ctx, "HTTP trigger", f.Trigger); err != nil {
		return err
	}
	if err := s.winRoute(ctx, t, f.Trigger); err != nil {
		return err
	}
	if err := s.createNew(ctx, "package", f.Package); err != nil {
		return err
	}
	if err := s.createNew(ctx, "function", f.Function); err != nil {
		return err
	}
	if f.Environment.UID == "" { // last, since other functions may count on it from then on
		if err := client.IgnoreAlreadyExists(quota.Create(ctx, s.Client, f.Environment)); err != nil {
			return err
		}
	}
	done := claim.DeepCopy()
	delete(done.Annotations, creatingAnnotation)
	done.Spec.ExpiresAt, f.Settings = f.Settings.Spec.ExpiresAt, done
	return s.Client.Patch(ctx, done, client.MergeFrom(claim))
}

func (s *Service) createNew(ctx context.Context, kind string, obj client.Object) error {
	err := quota.Create(ctx, s.Client, obj)
	if apierrors.IsAlreadyExists(err) {
		return nameTaken(kind, obj.GetName())
	}
	return err
}

func nameTaken(kind, name string) error {
	return apierror.Taken("the %s %q already exists; update or delete it, or choose another name", kind, name)
}

// makeRoom refuses what is bound to fail, and clears away what is left of an earlier function of the name.
func (s *Service) makeRoom(ctx context.Context, t tenant.Tenant, f *Function) error {
	fn, left, err := s.holders(ctx, t, f.Name)
	if err != nil {
		return err
	}
	if fn != nil || left != nil && (left.Labels[functionLabel] == "" || beingCreated(left)) {
		return nameTaken("function", f.Name)
	}
	if left != nil {
		if err := s.removeLeftovers(ctx, t, left); err != nil {
			return err
		}
	}
	var problems [4]error
	var checks sync.WaitGroup
	checks.Go(func() { problems[0] = s.checkRoute(ctx, t, f.Trigger) })
	for i, kind := range []quota.Kind{quota.Functions(), quota.Packages(), quota.HTTPTriggers()} {
		checks.Go(func() { problems[1+i] = s.checkQuota(ctx, t, kind) })
	}
	checks.Wait()
	return cmp.Or(problems[:]...)
}

// beingCreated takes settings that may be nil.
func beingCreated(settings *tenonv1.FunctionSettings) bool {
	return settings != nil && settings.Annotations[creatingAnnotation] != "" && settings.Spec.ExpiresAt != nil && time.Now().Before(settings.Spec.ExpiresAt.Time)
}
