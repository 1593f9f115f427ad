package deploy

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/deploytest"
	"github.com/tenon-faas/tenon/test/testenv"
)

var shop = tenant.Tenant{Name: "fission-a3f9c1b2d4e6f8a1", Console: true, Plan: plan.Standard}

// newWriter returns a writer for which code that starts with "broken" does not load, unless it has the variable FIX.
func newWriter(t *testing.T) (*Writer, *deploytest.API) {
	api := deploytest.NewAPI(t)
	w := NewWriter(Options{
		Client: api, Archives: &deploytest.Archives{}, Observers: deploytest.Observers{}, Logs: deploytest.Logs{},
		Index: decliningIndex{},
		Plans: tenant.NewPlans(plan.Builtin(0)), MaxMemory: 1 << 30, Log: slog.New(slog.DiscardHandler),
	})
	objects := w.Objects
	w.Loader = deploytest.Loader(func(ctx context.Context, key versions.Key) error {
		f, err := objects.Get(ctx, shop, key.Function)
		if err != nil {
			return err
		}
		code, err := objects.Code(ctx, f, int(f.Objects().Version(key.Version).Spec.Sequence))
		_, fixed := byName(f.Objects().SettingsOf(key).Variables)["FIX"]
		if strings.HasPrefix(code, "broken") && !fixed {
			return &lease.Error{Reason: "LoadFailed", Detail: "SyntaxError: oops\n  at load", File: "main.js", Line: 3}
		}
		return err
	})
	return w, api
}

// withFunction returns a writer whose tenant has the secret KEY, and the function f with the code "old".
func withFunction(t *testing.T, language string, c Changes) (*Writer, *deploytest.API) {
	w, api := newWriter(t)
	_, err := w.SetSecret(t.Context(), shop, "KEY", "hush")
	testenv.Must(t, err)
	_, err = w.Create(t.Context(), shop, NewFunction{Name: "f", Language: language, Code: unawaited("old"), Changes: c})
	if language == "go" {
		endBuild(t, w, err, "")
		err = deployWith(t, w, "old", Changes{})
	}
	testenv.Must(t, err)
	return w, api
}

// unawaited returns code whose build the request does not wait for.
func unawaited(text string) Code { return Code{Text: text, Wait: new(time.Duration(0))} }

// endBuild writes what the builder would, for the build that a request has left running. With a log, the build fails.
func endBuild(t *testing.T, w *Writer, requestErr error, log string) {
	t.Helper()
	building, ok := errors.AsType[*BuildingError](requestErr)
	if !ok {
		t.Fatalf("got %v, want a build that is running", requestErr)
	}
	pkg := building.Package
	pkg.Status = fissionv1.PackageStatus{BuildStatus: fissionv1.BuildFailed, BuildLog: log, SourceDigest: pkg.SourceDigest()}
	if log == "" {
		pkg.Status.BuildStatus = fissionv1.BuildSucceeded
		pkg.Spec.Deployment = pkg.Spec.Source
		pkg.Spec.Deployment.URL = pkg.BuiltURL(pkg.Spec.Source.URL)
	}
	testenv.Must(t, w.Client.Update(t.Context(), pkg))
}

func get(t *testing.T, w *Writer) *Function {
	f, err := w.Get(t.Context(), shop, "f")
	testenv.Must(t, err)
	return f
}

func create(t *testing.T, w *Writer) error {
	_, err := w.Create(t.Context(), shop, NewFunction{Name: "f", Language: "nodejs", Code: Code{Text: "old"}})
	return err
}

func deployWith(t *testing.T, w *Writer, code string, c Changes) error {
	_, err := w.Replace(t.Context(), shop, "f", unawaited(code), c)
	return err
}

func replace(t *testing.T, w *Writer) error { return deployWith(t, w, "new", Changes{}) }

func rollBack(t *testing.T, w *Writer) error {
	_, err := w.Rollback(t.Context(), shop, "f", 0, Terms{})
	return err
}

func erase(t *testing.T, w *Writer) error {
	_, err := w.Delete(t.Context(), shop, "f")
	return err
}

func wantStatus(t *testing.T, err error, status int, text string) {
	t.Helper()
	if !apierror.HasStatus(err, status) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want a %d with %q", err, status, text)
	}
}

// wantKept checks f's revisions. Production's is in brackets, and one that has failed has an exclamation mark. The
// tenant must have no Package but the mirror.
func wantKept(t *testing.T, w *Writer, want string) {
	t.Helper()
	f := get(t, w)
	var got []string
	for _, v := range f.Versions {
		text := fmt.Sprint(v.Spec.Sequence)
		if FailureOf(v) != "" {
			text += "!"
		}
		if v == f.Published() {
			text = "[" + text + "]"
		}
		got = append(got, text)
	}
	testenv.Equal(t, "the revisions", strings.Join(got, " "), want)
	var packages fissionv1.PackageList
	testenv.Must(t, w.List(t.Context(), shop, &packages))
	if len(packages.Items) != 1 || f.Package == nil || !sameArchives(f.Package, mirrorOf(shop, f.Published())) {
		t.Errorf("there are %d Packages, and the function has %+v", len(packages.Items), f.Package)
	}
}
