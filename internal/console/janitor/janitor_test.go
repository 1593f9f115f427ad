package janitor

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/internal/console/deploy"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/deploytest"
	"github.com/tenon-faas/tenon/test/testenv"
)

var shop = tenant.Tenant{Name: "fission-a3f9c1b2d4e6f8a1", Console: true, Plan: plan.Standard}

// newWriterAndJanitor returns a console's writer, and a janitor without caches, which does only what a test calls.
func newWriterAndJanitor(api client.Client) (*deploy.Writer, *Janitor) {
	log := slog.New(slog.DiscardHandler)
	w := deploy.NewWriter(deploy.Options{
		Client: api, Archives: &deploytest.Archives{}, Observers: deploytest.Observers{}, Logs: deploytest.Logs{},
		Index: deploy.RemoteIndex{}, // which asks nobody about so few objects
		Plans: tenant.NewPlans(plan.Builtin(0)), Loader: deploytest.Loader(nil), MaxMemory: 1 << 30, Log: log,
	})
	return w, &Janitor{objects: &w.Objects, log: log}
}

func create(t *testing.T, w *deploy.Writer) error {
	_, err := w.Create(t.Context(), shop, deploy.NewFunction{Name: "f", Language: "nodejs", Code: deploy.Code{Text: "old"}})
	return err
}

func replace(t *testing.T, w *deploy.Writer) error {
	_, err := w.Replace(t.Context(), shop, "f", deploy.Code{Text: "new"}, deploy.Changes{})
	return err
}

func erase(t *testing.T, w *deploy.Writer) error {
	_, err := w.Delete(t.Context(), shop, "f")
	return err
}

// atEachWrite has a console die at each write of a change in turn. It returns what the janitor and a
// tenant's next step, which may be nil, make of that: the tenant's objects, for each outcome once.
func atEachWrite(t *testing.T, before, change, next func(*testing.T, *deploy.Writer) error) (outcomes []string) {
	codeBySum := map[string]string{}
	for _, code := range []string{"old", "new"} {
		codeBySum[fmt.Sprintf("%x", sha256.Sum256([]byte(code)))] = code
	}
	for writes, died := 0, true; died; writes++ {
		synctest.Test(t, func(t *testing.T) {
			api := deploytest.NewAPI(t)
			w, j := newWriterAndJanitor(api)
			if before != nil {
				testenv.Must(t, before(t, w))
			}
			api.DieAfter(writes)
			if err := change(t, w); err != nil && !errors.Is(err, deploytest.ErrDead) {
				t.Fatal(err)
			}
			died = api.Revive()
			time.Sleep(time.Minute)
			var outcome string
			if next != nil {
				outcome = "acknowledged: "
				if err := next(t, w); err != nil {
					refused, _ := errors.AsType[*apierror.Error](err)
					outcome = http.StatusText(refused.Status) + ": "
				}
				time.Sleep(time.Minute)
			}
			testenv.Must(t, j.Expire(t.Context(), shop, "f"))
			if fn, err := w.Find(t.Context(), shop, "f"); err == nil {
				testenv.Must(t, w.RemoveUnfinished(t.Context(), shop, fn))
			}
			testenv.Must(t, errors.Join(j.removeStrays(t.Context(), shop, "f"), w.RestoreMirror(t.Context(), shop, "f")))
			var functions fissionv1.FunctionList
			var settings tenonv1.FunctionSettingsList
			var triggers fissionv1.HTTPTriggerList
			var packages fissionv1.PackageList
			for _, list := range []client.ObjectList{&functions, &settings, &triggers, &packages} {
				testenv.Must(t, w.List(t.Context(), shop, list))
			}
			outcome += fmt.Sprint(len(functions.Items), len(settings.Items), len(triggers.Items))
			for _, pkg := range packages.Items {
				outcome += " " + codeBySum[pkg.Spec.Deployment.Checksum.Sum]
			}
			outcomes = append(outcomes, outcome)
		})
	}
	slices.Sort(outcomes) // some writes are made side by side, so their order varies
	return slices.Compact(outcomes)
}

func TestAChangeThatIsCutShortIsWholeOrNothing(t *testing.T) {
	// An outcome has the numbers of Functions, FunctionSettings and HTTPTriggers, and each Package's code.
	for _, tt := range []struct {
		name                 string
		before, change, next func(*testing.T, *deploy.Writer) error
		want                 string
	}{
		{"a create", nil, create, nil, "0 0 0, 1 1 1 old"},
		{"an update", create, replace, nil, "1 1 1 new, 1 1 1 old"},
		{"a delete", create, erase, nil, "0 0 0, 1 1 1 old"},
		{"a create, then an update before the janitor", nil, create, replace, "Not Found: 0 0 0, acknowledged: 1 1 1 new"},
		{"a delete, then an update before the janitor", create, erase, replace, "Not Found: 0 0 0, acknowledged: 1 1 1 new"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			if got := strings.Join(atEachWrite(t, tt.before, tt.change, tt.next), ", "); got != tt.want {
				t.Errorf("got  %s\nwant %s", got, tt.want)
			}
		})
	}
}

func TestStraysAreOnlyWhatADeployHasLeft(t *testing.T) {
	now := time.Now()
	pkg := func(name string, age time.Duration) *fissionv1.Package {
		return &fissionv1.Package{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.NewTime(now.Add(-age))}}
	}
	candidate := func(name, status string, ended time.Duration) *fissionv1.Package {
		p := pkg(name, time.Hour)
		p.Annotations = map[string]string{deploy.CandidateAnnotation: ""}
		p.Spec.Source.URL = "source"
		p.Status = fissionv1.PackageStatus{BuildStatus: status, LastUpdateTimestamp: metav1.NewTime(now.Add(-ended))}
		return p
	}
	packages := []*fissionv1.Package{
		pkg("old", time.Hour), pkg("mirror", time.Hour), pkg("on-its-way", 5*time.Second), pkg("of-a-version", time.Hour),
		candidate("building", fissionv1.BuildRunning, time.Hour), candidate("awaited", fissionv1.BuildFailed, time.Minute),
		candidate("forgotten", fissionv1.BuildFailed, deploy.CandidateTTL),
	}
	running := func(name string) versions.Objects {
		o := versions.Objects{Function: &fissionv1.Function{}, Versions: []*fissionv1.FunctionVersion{{}}}
		o.Function.Spec.Package.PackageRef.Name = name
		o.Versions[0].Spec.Snapshot.Package.PackageRef.Name = "of-a-version"
		return o
	}
	for want, o := range map[string]versions.Objects{
		"old forgotten, more in 40s": running("mirror"),
		"forgotten, more in 9m0s":    running("by-hand"),
		"forgotten, more in 9m0s ":   {},
	} {
		due, next := strays(o, packages, now)
		var names []string
		for _, pkg := range due {
			names = append(names, pkg.Name)
		}
		testenv.Equal(t, "the strays", fmt.Sprint(strings.Join(names, " "), ", more in ", next.Sub(now)), strings.TrimSpace(want))
	}
}

func TestAFunctionExpiresAtItsTimeAndTakesItsSchedules(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, j := newWriterAndJanitor(deploytest.NewAPI(t))
		testenv.Must(t, create(t, w))
		_, err := w.Configure(t.Context(), shop, "f", deploy.Changes{TTL: new("1h")})
		testenv.Must(t, err)
		_, err = w.CreateSchedule(t.Context(), shop, "daily", deploy.ScheduleChanges{Function: new("f"), Cron: new("@daily")})
		testenv.Must(t, err)
		for _, step := range []struct {
			sleep time.Duration
			gone  bool
		}{{time.Hour - time.Second, false}, {time.Second, true}} {
			time.Sleep(step.sleep)
			testenv.Must(t, j.Expire(t.Context(), shop, "f"))
			_, functionErr := w.Find(t.Context(), shop, "f")
			_, scheduleErr := w.Schedule(t.Context(), shop, "daily")
			if apierror.HasStatus(functionErr, http.StatusNotFound) != step.gone ||
				apierror.HasStatus(scheduleErr, http.StatusNotFound) != step.gone {
				t.Errorf("want gone=%t, and reading them gives %v and %v", step.gone, functionErr, scheduleErr)
			}
		}
	})
}
