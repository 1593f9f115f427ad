package deploy

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/call/live"
	"github.com/tenon-faas/tenon/test/testenv"
)

// exposure describes the code that the stored objects have serve, and its access.
func exposure(t *testing.T, s *Service) string {
	f, err := s.Get(t.Context(), shop, "f")
	testenv.Must(t, err)
	code := string(f.Package.Spec.Deployment.Literal)
	if code == "" {
		code = fmt.Sprint("revision ", f.History()[len(f.History())-1].RollbackOf)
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
func withFunction(t *testing.T, language string, c Changes) (*Service, *mortal) {
	s, api := newService(t)
	_, err := s.SetSecret(t.Context(), shop, "KEY", "hush")
	testenv.Must(t, err)
	_, err = s.Create(t.Context(), shop, New{Name: "f", Language: language, Code: Code{Text: "old"}, Changes: c})
	testenv.Must(t, err)
	if language == "go" {
		endBuild(t, s, fissionv1.BuildSucceeded)
	}
	return s, api
}

// endBuild writes what the builder would, and does what the janitor does then.
func endBuild(t *testing.T, s *Service, status string) {
	f, err := s.Get(t.Context(), shop, "f")
	testenv.Must(t, err)
	f.Package.Status.BuildStatus = status
	if status == fissionv1.BuildSucceeded {
		f.Package.Spec.Deployment = f.Package.Spec.Source
	}
	testenv.Must(t, s.Client.Update(t.Context(), f.Package))
	_, err = s.settled(t.Context(), shop, "f")
	testenv.Must(t, err)
}

func deployWith(t *testing.T, s *Service, code string, c Changes) error {
	_, err := s.Replace(t.Context(), shop, "f", Code{Text: code}, c)
	return err
}

func wantExposure(t *testing.T, s *Service, want string) {
	t.Helper()
	if got := exposure(t, s); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestAccessAppliesOnlyToTheCodeThatItCameWith(t *testing.T) {
	for _, tt := range []struct {
		name   string
		first  Changes
		setUp  func(*testing.T, *Service) error
		change func(*testing.T, *Service) error
		// states are those after each write, each once.
		states []string
	}{
		{
			name:   "wider",
			change: func(t *testing.T, s *Service) error { return deployWith(t, s, "new", wide()) },
			states: []string{
				"old: public=false [GET] /f []", "new: public=false [GET] /f [KEY]",
				"new: public=false [GET POST] /open [KEY]", "new: public=true [GET POST] /open [KEY]",
			},
		},
		{
			name: "narrower", first: wide(),
			change: func(t *testing.T, s *Service) error { return deployWith(t, s, "new", narrow()) },
			states: []string{
				"old: public=true [GET POST] /open [KEY]", "old: public=false [GET POST] /open [KEY]",
				"old: public=false [GET] /open [KEY]", "new: public=false [GET] /open []",
			},
		},
		{
			name:  "a rollback",
			setUp: func(t *testing.T, s *Service) error { return deployWith(t, s, "new", wide()) },
			change: func(t *testing.T, s *Service) error {
				_, err := s.Rollback(t.Context(), shop, "f", 0)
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
				s, api := withFunction(t, "nodejs", tt.first)
				if tt.setUp != nil {
					testenv.Must(t, tt.setUp(t, s))
				}
				states := []string{exposure(t, s)}
				api.writes, api.written = writes, func() { states = append(states, exposure(t, s)) }
				if err := tt.change(t, s); err != nil && !errors.Is(err, errDead) {
					t.Fatal(err)
				}
				died, api.writes = api.writes < 0, immortal
				_, err := s.settled(t.Context(), shop, "f") // as the janitor does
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
	s, _ := withFunction(t, "go", Changes{})
	testenv.Must(t, deployWith(t, s, "broken", wide()))
	endBuild(t, s, fissionv1.BuildFailed)
	wantExposure(t, s, "old: public=false [GET] /f []")

	testenv.Must(t, deployWith(t, s, "replaced while it builds", wide()))
	testenv.Must(t, deployWith(t, s, "other", Changes{}))
	endBuild(t, s, fissionv1.BuildSucceeded)
	wantExposure(t, s, "other: public=false [GET] /f []")

	testenv.Must(t, deployWith(t, s, "amended", wide()))
	_, err := s.Configure(t.Context(), shop, "f", Changes{Public: new(false), Secrets: []string{}})
	testenv.Must(t, err)
	endBuild(t, s, fissionv1.BuildSucceeded)
	wantExposure(t, s, "amended: public=false [GET POST] /open []")

	testenv.Must(t, deployWith(t, s, "new", wide()))
	wantExposure(t, s, "building: public=false [GET POST] /open [KEY]")
	endBuild(t, s, fissionv1.BuildSucceeded)
	wantExposure(t, s, "new: public=true [GET POST] /open [KEY]")
}

func TestARouteThatIsTakenDuringTheBuildIsNotApplied(t *testing.T) {
	s, _ := withFunction(t, "go", Changes{})
	testenv.Must(t, deployWith(t, s, "new", wide()))
	_, err := s.Create(t.Context(), shop, New{Name: "g", Language: "go", Code: Code{Text: "g"}, Changes: wide()})
	testenv.Must(t, err)
	endBuild(t, s, fissionv1.BuildSucceeded)
	wantExposure(t, s, "new: public=false [GET] /f [KEY]")
}

// deafRouters never confirm a change.
type deafRouters struct{}

func (deafRouters) Await(context.Context, live.Change) bool { return false }

func TestAccessWaitsForEveryRouter(t *testing.T) {
	s, _ := withFunction(t, "nodejs", wide())
	s.Witnesses = deafRouters{}
	for range 2 {
		if err := deployWith(t, s, "new", narrow()); !apierror.Has(err, http.StatusServiceUnavailable) {
			t.Errorf("private code, while a router may have the function public: got %v, want 503", err)
		}
		wantExposure(t, s, "old: public=false [GET] /open [KEY]")
	}

	testenv.Must(t, deployWith(t, s, "new", Changes{Public: new(true)}))
	wantExposure(t, s, "new: public=false [GET] /open [KEY]")
	s.Witnesses = elsewhere{}
	_, err := s.settled(t.Context(), shop, "f")
	testenv.Must(t, err)
	wantExposure(t, s, "new: public=true [GET] /open [KEY]")
}
