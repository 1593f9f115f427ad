package deploy

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/internal/tenant/quota"
	"github.com/tenon-faas/tenon/test/deploytest"
	"github.com/tenon-faas/tenon/test/testenv"
)

const unprocessable = http.StatusUnprocessableEntity

func configure(t *testing.T, w *Writer, c Changes) error {
	_, err := w.Configure(t.Context(), shop, "f", c)
	return err
}

func setting(name, value string) Changes { return Changes{Env: map[string]*string{name: &value}} }

// duringLoad runs do inside the next load.
func duringLoad(w *Writer, do func()) {
	loader := w.Loader
	w.Loader = deploytest.Loader(func(ctx context.Context, key versions.Key) error {
		w.Loader = loader
		err := loader.Load(ctx, shop.Name, key)
		do()
		return err
	})
}

// otherConsole returns a writer for the same objects, which shares no lock with w.
func otherConsole(w *Writer) *Writer {
	return &Writer{Objects: w.Objects, Plans: w.Plans, Loader: w.Loader, maxMemory: w.maxMemory}
}

func TestCodeThatDoesNotLoadChangesNothing(t *testing.T) {
	w, _ := withFunction(t, "nodejs", Changes{})
	refusal, _ := errors.AsType[*apierror.Error](deployWith(t, w, "broken", wide()))
	testenv.Equal(t, "the refusal", refusal, &apierror.Error{
		Status: unprocessable, Message: "the code does not load: main.js:3: SyntaxError: oops",
		File: "main.js", Line: 3, Log: "SyntaxError: oops\n  at load",
	})
	wantStatus(t, deployWith(t, w, "broken", Changes{Terms: Terms{Preview: true}}), unprocessable, "oops")
	wantExposure(t, w, "old: public=false [GET] /f []")
	wantKept(t, w, "[1]")

	testenv.Must(t, deployWith(t, w, "broken", Changes{Terms: Terms{NoCheck: true}}))
	wantStatus(t, deployWith(t, w, "broken", Changes{Public: new(true)}), unprocessable, "oops")
	wantExposure(t, w, "broken: public=false [GET] /f []")
	testenv.Must(t, replace(t, w))
	wantStatus(t, rollBack(t, w), unprocessable, "oops")
	testenv.Must(t, rollBack(t, w))
	wantKept(t, w, "[1] 2! 3")
}

func TestAFirstDeployIsKeptAsFailedAndCanBeRepaired(t *testing.T) {
	w, _ := newWriter(t)
	broken := NewFunction{Name: "f", Language: "nodejs", Code: Code{Text: "broken"}, Changes: setting("A", "1")}
	_, err := w.Create(t.Context(), shop, broken)
	wantStatus(t, err, unprocessable, "oops")
	wantKept(t, w, "[1!]")
	wantStatus(t, deployWith(t, w, "broken too", Changes{}), unprocessable, "oops")
	testenv.Must(t, configure(t, w, setting("B", "2")))
	wantKept(t, w, "1! [2!]")
	testenv.Must(t, configure(t, w, setting("FIX", "3")))
	wantStatus(t, configure(t, w, Changes{Env: map[string]*string{"FIX": nil}}), unprocessable, "oops")
	wantKept(t, w, "1! 2! [3]")
	env, _, _ := Variables(get(t, w).Production().Settings.Variables)
	testenv.Equal(t, "the variables", env, map[string]string{"A": "1", "B": "2", "FIX": "3"})
}

func TestADeployThatChangesNothingWritesNothing(t *testing.T) {
	w, api := withFunction(t, "nodejs", wide())
	api.DieAfter(0)
	same := wide()
	same.Entrypoint, same.Timeout, same.Memory = new(""), 60, new("")
	for _, terms := range []Terms{{}, {Preview: true}} {
		same.Terms = terms
		if terms.Preview {
			same.Public, same.Route, same.Methods = nil, "", nil
		}
		f, err := w.Replace(t.Context(), shop, "f", Code{Text: "old"}, same)
		testenv.Must(t, err)
		testenv.Equal(t, "the outcome", fmt.Sprint(f.Unchanged, f.Loaded, f.Deployed.Spec.Sequence), "true true 1")
	}
	testenv.Equal(t, "it has written", api.Revive(), false)
}

func TestAPreviewMovesNoPointerAndCanBePublished(t *testing.T) {
	w, _ := withFunction(t, "nodejs", Changes{})
	testenv.Must(t, deployWith(t, w, "new", Changes{Terms: Terms{Preview: true}}))
	wantKept(t, w, "[1] 2")
	for _, c := range []Changes{{Route: "/x"}, {TTL: new("1h")}, {Public: new(true)}, {Terms: Terms{Stage: "staging"}}} {
		c.Preview = true
		wantStatus(t, deployWith(t, w, "newer", c), http.StatusBadRequest, "preview")
	}
	_, err := w.Publish(t.Context(), shop, "f", 2, false)
	testenv.Must(t, err)
	wantKept(t, w, "1 [2]")
}

func TestRollbacksGoFurtherBackEachTime(t *testing.T) {
	w, _ := withFunction(t, "nodejs", Changes{})
	testenv.Must(t, errors.Join(configure(t, w, Changes{Secrets: []string{"KEY"}}), replace(t, w), rollBack(t, w)))
	wantExposure(t, w, "old: public=false [GET] /f [KEY]")
	testenv.Must(t, rollBack(t, w))
	wantStatus(t, rollBack(t, w), http.StatusBadRequest, "no earlier revision")
	testenv.Must(t, errors.Join(deployWith(t, w, "newer", Changes{}), rollBack(t, w)))
	wantKept(t, w, "[1] 2 3 4")

	testenv.Must(t, w.DeleteSecret(t.Context(), shop, "KEY"))
	_, err := w.Rollback(t.Context(), shop, "f", 2, Terms{NoCheck: true})
	wantStatus(t, err, http.StatusBadRequest, `no secret "KEY"`)
}

func TestALoadThatCannotBeTried(t *testing.T) {
	w, _ := withFunction(t, "nodejs", Changes{})
	refuse := func(err error) {
		w.Loader = deploytest.Loader(func(context.Context, versions.Key) error { return err })
	}
	refuse(lease.ErrTenant)
	f, err := w.Replace(t.Context(), shop, "f", Code{Text: "while capped"}, Changes{})
	testenv.Must(t, err)
	testenv.Equal(t, "the warning", f.Unchecked, "the code has not been loaded, since "+lease.ErrTenant.Error())

	for status, cause := range map[int]error{
		http.StatusForbidden:          fmt.Errorf("%w: pods", lease.ErrQuota),
		http.StatusServiceUnavailable: lease.ErrTimeout,
	} {
		refuse(cause)
		wantStatus(t, replace(t, w), status, "no_check")
		wantKept(t, w, "1 [2]")
		for _, revision := range []int{1, 2} {
			f, err = w.Rollback(t.Context(), shop, "f", revision, Terms{})
			testenv.Must(t, err)
			testenv.Equal(t, "a rollback says that it is unchecked", f.Unchecked != "" && !f.Loaded, true)
		}
	}
}

func TestChangesDuringALoad(t *testing.T) {
	for _, tt := range []struct {
		name       string
		change     func(*testing.T, *Writer) error
		status     int
		kept, code string
	}{
		{"a later deploy wins", func(t *testing.T, w *Writer) error { return deployWith(t, w, "b", Changes{}) }, 409, "1 2 [4]", "b"},
		{"a rollback wins", rollBack, 409, "[1] 2", "old"},
		{"settings are kept", func(t *testing.T, w *Writer) error { return configure(t, w, setting("A", "1")) }, 0, "1 2 4 [5]", "slow"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			w, _ := withFunction(t, "nodejs", Changes{})
			testenv.Must(t, replace(t, w))
			other := otherConsole(w)
			duringLoad(w, func() { testenv.Must(t, tt.change(t, other)) })
			err := deployWith(t, w, "slow", Changes{})
			if tt.status != 0 {
				wantStatus(t, err, tt.status, "a later change")
			} else {
				testenv.Must(t, err)
				testenv.Equal(t, "variables", len(get(t, w).Production().Settings.Variables), 1)
			}
			wantKept(t, w, tt.kept)
			wantExposure(t, w, tt.code+": public=false [GET] /f []")
		})
	}
	t.Run("a secret is deleted", func(t *testing.T) {
		w, _ := withFunction(t, "nodejs", Changes{})
		duringLoad(w, func() { testenv.Must(t, w.DeleteSecret(t.Context(), shop, "KEY")) })
		wantStatus(t, deployWith(t, w, "slow", wide()), http.StatusBadRequest, "no secret")
		wantKept(t, w, "[1]")
	})
	t.Run("the function is made again", func(t *testing.T) {
		w, _ := withFunction(t, "nodejs", Changes{})
		other := otherConsole(w)
		// The fake API counts resource versions for each object, so the new function needs a write more than the old.
		duringLoad(w, func() { testenv.Must(t, errors.Join(erase(t, other), create(t, other), replace(t, other))) })
		wantStatus(t, deployWith(t, w, "slow", Changes{}), http.StatusConflict, "made again")
		wantKept(t, w, "1 [2]")
	})
}

func TestABuildComesBeforeEverythingElse(t *testing.T) {
	w, _ := withFunction(t, "go", Changes{})
	endBuild(t, w, deployWith(t, w, "bad", wide()), "# function\n./main.go:6:10: undefined: x\nexit status 1")
	wantStatus(t, deployWith(t, w, "bad", wide()), unprocessable, "the build failed: main.go:6: undefined: x")
	wantKept(t, w, "[1]")

	endBuild(t, w, deployWith(t, w, "new", wide()), "")
	wantExposure(t, w, "old: public=false [GET] /f []")
	testenv.Must(t, deployWith(t, w, "new", wide()))
	wantExposure(t, w, "new: public=true [GET POST] /open [KEY]")
	testenv.Must(t, deployWith(t, w, "old", Changes{})) // which has been built
	wantKept(t, w, "1 2 [3]")
}

func TestALaterDeploySupersedesOneThatWaitsForItsBuild(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, _ := withFunction(t, "go", Changes{})
		earlier := make(chan error, 1)
		given := false
		go func() {
			_, err := w.Replace(t.Context(), shop, "f", Code{Text: "slow", Done: func() { given = true }}, Changes{})
			earlier <- err
		}()
		time.Sleep(5 * time.Minute)
		synctest.Wait()
		testenv.Equal(t, "its upload is given back, and it waits on", given && len(earlier) == 0, true)
		testenv.Must(t, deployWith(t, w, "old", Changes{}))
		wantStatus(t, <-earlier, http.StatusConflict, "a later change")
		wantKept(t, w, "[1]")
	})
}

func TestAFunctionCanBeChangedDuringItsFirstBuild(t *testing.T) {
	w, _ := newWriter(t)
	_, first := w.Create(t.Context(), shop, NewFunction{Name: "f", Language: "go", Code: unawaited("old"), Changes: setting("A", "1")})
	testenv.Must(t, configure(t, w, setting("B", "2")))
	testenv.Equal(t, "the first build runs", isBuildingError(first), true)
	endBuild(t, w, replace(t, w), "")
	testenv.Must(t, replace(t, w))
	wantKept(t, w, "[1]")
	wantExposure(t, w, "new: public=false [GET] /f []")
	testenv.Equal(t, "variables", len(get(t, w).Production().Settings.Variables), 2)
}

// onePackage is an API whose quota allows one Package.
type onePackage struct{ client.Client }

func (c onePackage) Create(ctx context.Context, obj client.Object, opts ...client.CreateOption) error {
	if _, isPackage := obj.(*fissionv1.Package); isPackage {
		var all fissionv1.PackageList
		if err := c.List(ctx, &all); err != nil || len(all.Items) > 0 {
			return errors.Join(err, quota.Exceeded{Used: 1, Limit: 1})
		}
	}
	return c.Client.Create(ctx, obj, opts...)
}

func TestUpdatesNeedNoRoomInTheQuotaOfPackages(t *testing.T) {
	w, api := withFunction(t, "go", Changes{})
	w.Client = onePackage{api}
	endBuild(t, w, deployWith(t, w, "bad", Changes{}), "no")
	wantStatus(t, deployWith(t, w, "bad", Changes{}), unprocessable, "the build failed: no")
	wantKept(t, w, "[1]")
	endBuild(t, w, replace(t, w), "")
	testenv.Must(t, errors.Join(replace(t, w), rollBack(t, w)))
	wantKept(t, w, "[1] 2")
}

func TestADeleteTakesTheVersionsAndCandidates(t *testing.T) {
	w, _ := withFunction(t, "go", Changes{})
	testenv.Equal(t, "a build runs", isBuildingError(replace(t, w)), true)
	testenv.Must(t, erase(t, w))
	var kept fissionv1.FunctionVersionList
	var packages fissionv1.PackageList
	testenv.Must(t, errors.Join(w.List(t.Context(), shop, &kept), w.List(t.Context(), shop, &packages)))
	testenv.Equal(t, "what is left", len(kept.Items)+len(packages.Items), 0)
}
