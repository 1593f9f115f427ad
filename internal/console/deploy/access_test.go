package deploy

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/test/deploytest"
	"github.com/tenon-faas/tenon/test/testenv"
)

// exposure describes which code serves according to the stored objects, and with what access.
func exposure(t *testing.T, w *Writer) string {
	f, err := w.Get(t.Context(), shop, "f")
	testenv.Must(t, err)
	code := string(f.Package.Spec.Deployment.Literal)
	if code == "" {
		code = fmt.Sprint("revision ", f.CurrentRevision().RollbackOf)
	}
	if f.Package.BuildState() == fissionv1.BuildPending {
		code = "building"
	}
	f.Settings = f.Settings.For(f.Package)
	access := accessOf(f)
	route := strings.TrimPrefix(access.Route, "/"+shop.Prefix())
	return fmt.Sprintf("%s: public=%t %v %s %v", code, access.Public, access.Methods, route, access.Secrets)
}

func wide() Changes {
	return Changes{Public: new(true), Methods: []string{"GET", "POST"}, Route: "/open", Secrets: []string{"KEY"}}
}

func narrow() Changes {
	return Changes{Public: new(false), Methods: []string{"GET"}, Secrets: []string{}}
}

// withFunction returns a service whose tenant has the secret KEY, and the function f with the code "old".
func withFunction(t *testing.T, language string, c Changes) (*Writer, *deploytest.API) {
	w, api := newWriter(t)
	_, err := w.SetSecret(t.Context(), shop, "KEY", "hush")
	testenv.Must(t, err)
	_, err = w.Create(t.Context(), shop, NewFunction{Name: "f", Language: language, Code: Code{Text: "old"}, Changes: c})
	testenv.Must(t, err)
	if language == "go" {
		endBuild(t, w, fissionv1.BuildSucceeded)
	}
	return w, api
}

// endBuild writes what the builder would, and does what the janitor does then.
func endBuild(t *testing.T, w *Writer, status string) {
	f, err := w.Get(t.Context(), shop, "f")
	testenv.Must(t, err)
	f.Package.Status.BuildStatus = status
	if status == fissionv1.BuildSucceeded {
		f.Package.Spec.Deployment = f.Package.Spec.Source
	}
	testenv.Must(t, w.Client.Update(t.Context(), f.Package))
	_, err = w.ApplyPending(t.Context(), shop, "f")
	testenv.Must(t, err)
}

func deployWith(t *testing.T, w *Writer, code string, c Changes) error {
	_, err := w.Replace(t.Context(), shop, "f", Code{Text: code}, c)
	return err
}

func wantExposure(t *testing.T, w *Writer, want string) {
	t.Helper()
	if got := exposure(t, w); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestAccessAppliesOnlyToTheCodeThatItCameWith(t *testing.T) {
	for _, tt := range []struct {
		name   string
		first  Changes
		setUp  func(*testing.T, *Writer) error
		change func(*testing.T, *Writer) error
		// states are those after each write, each once.
		states []string
	}{
		{
			name:   "wider",
			change: func(t *testing.T, w *Writer) error { return deployWith(t, w, "new", wide()) },
			states: []string{
				"old: public=false [GET] /f []", "new: public=false [GET] /f [KEY]",
				"new: public=false [GET POST] /open [KEY]", "new: public=true [GET POST] /open [KEY]",
			},
		},
		{
			name: "narrower", first: wide(),
			change: func(t *testing.T, w *Writer) error { return deployWith(t, w, "new", narrow()) },
			states: []string{
				"old: public=true [GET POST] /open [KEY]", "old: public=false [GET POST] /open [KEY]",
				"old: public=false [GET] /open [KEY]", "new: public=false [GET] /open []",
			},
		},
		{
			name:  "a rollback",
			setUp: func(t *testing.T, w *Writer) error { return deployWith(t, w, "new", wide()) },
			change: func(t *testing.T, w *Writer) error {
				_, err := w.Rollback(t.Context(), shop, "f", 0)
				return err
			},
			states: []string{
				"new: public=true [GET POST] /open [KEY]", "new: public=false [GET POST] /open [KEY]",
				"new: public=false [GET] /open [KEY]", "revision 1: public=false [GET] /open []",
				"revision 1: public=false [GET] /f []",
			},
		},
	} {
		t.Run(tt.name, func(t *testing.T) {
			last := tt.states[len(tt.states)-1]
			for writes, died := 0, true; died; writes++ {
				w, api := withFunction(t, "nodejs", tt.first)
				if tt.setUp != nil {
					testenv.Must(t, tt.setUp(t, w))
				}
				states := []string{exposure(t, w)}
				api.DieAfter(writes)
				api.AfterWrite = func() { states = append(states, exposure(t, w)) }
				if err := tt.change(t, w); err != nil && !errors.Is(err, deploytest.ErrDead) {
					t.Fatal(err)
				}
				died = api.Revive()
				_, err := w.ApplyPending(t.Context(), shop, "f") // as the janitor does
				testenv.Must(t, err)

				states = slices.Compact(states)
				if len(states) > len(tt.states) || !slices.Equal(states, tt.states[:len(states)]) {
					t.Errorf("dying after %d writes, it went through:\n%s", writes, strings.Join(states, "\n"))
				}
				code, _, _ := strings.Cut(last, ":")
				if end := states[len(states)-1]; (!died || strings.HasPrefix(end, code)) && end != last {
					t.Errorf("dying after %d writes, it ended as %s", writes, end)
				}
			}
		})
	}
}

func TestSettingsWaitForTheBuildOfTheirCode(t *testing.T) {
	w, _ := withFunction(t, "go", Changes{})
	testenv.Must(t, deployWith(t, w, "broken", wide()))
	endBuild(t, w, fissionv1.BuildFailed)
	wantExposure(t, w, "old: public=false [GET] /f []")

	testenv.Must(t, deployWith(t, w, "replaced while it builds", wide()))
	testenv.Must(t, deployWith(t, w, "other", Changes{}))
	endBuild(t, w, fissionv1.BuildSucceeded)
	wantExposure(t, w, "other: public=false [GET] /f []")

	testenv.Must(t, deployWith(t, w, "amended", wide()))
	_, err := w.Configure(t.Context(), shop, "f", Changes{Public: new(false), Secrets: []string{}})
	testenv.Must(t, err)
	endBuild(t, w, fissionv1.BuildSucceeded)
	wantExposure(t, w, "amended: public=false [GET POST] /open []")

	testenv.Must(t, deployWith(t, w, "new", wide()))
	wantExposure(t, w, "building: public=false [GET POST] /open [KEY]")
	endBuild(t, w, fissionv1.BuildSucceeded)
	wantExposure(t, w, "new: public=true [GET POST] /open [KEY]")
}

func TestARouteThatIsTakenDuringTheBuildIsNotApplied(t *testing.T) {
	w, _ := withFunction(t, "go", Changes{})
	testenv.Must(t, deployWith(t, w, "new", wide()))
	_, err := w.Create(t.Context(), shop, NewFunction{Name: "g", Language: "go", Code: Code{Text: "g"}, Changes: wide()})
	testenv.Must(t, err)
	endBuild(t, w, fissionv1.BuildSucceeded)
	wantExposure(t, w, "new: public=false [GET] /f [KEY]")
}

func TestAccessWaitsForEveryRouter(t *testing.T) {
	w, _ := withFunction(t, "nodejs", wide())
	w.Observers = deploytest.Observers{Silent: true}
	for range 2 {
		if err := deployWith(t, w, "new", narrow()); !apierror.HasStatus(err, http.StatusServiceUnavailable) {
			t.Errorf("private code, while a router may have the function public: got %v, want 503", err)
		}
		wantExposure(t, w, "old: public=false [GET] /open [KEY]")
	}

	testenv.Must(t, deployWith(t, w, "new", Changes{Public: new(true)}))
	wantExposure(t, w, "new: public=false [GET] /open [KEY]")
	w.Observers = deploytest.Observers{}
	_, err := w.ApplyPending(t.Context(), shop, "f")
	testenv.Must(t, err)
	wantExposure(t, w, "new: public=true [GET] /open [KEY]")
}
