package deploy

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/test/deploytest"
	"github.com/tenon-faas/tenon/test/testenv"
)

func env(name, value string) map[string]*string { return map[string]*string{name: &value} }

func setStage(t *testing.T, w *Writer, stage string, revision int, c StageChanges) error {
	_, err := w.SetStage(t.Context(), shop, "f", stage, revision, c)
	return err
}

// withPreview returns a writer whose function f has DB=live, revision 1 in production, and the code as revision 2.
func withPreview(t *testing.T, code string) (*Writer, *deploytest.API) {
	w, api := withFunction(t, "nodejs", Changes{Env: env("DB", "live")})
	testenv.Must(t, deployWith(t, w, code, Changes{Terms: Terms{Preview: true, NoCheck: true}}))
	return w, api
}

// staged describes what a call of the stage "test" gets, according to the stored objects.
func staged(t *testing.T, w *Writer) string {
	f := get(t, w)
	split, err := f.Objects().Resolve(versions.Ref{Function: "f", Alias: "f-test"})
	if err != nil {
		return "none"
	}
	values, _, _ := Variables(f.Objects().SettingsOf(split.Primary.Key).Variables)
	return fmt.Sprintf("%d %s public=%t", split.Primary.Sequence, values["DB"], f.Settings.StageOf(f.Function, "f-test").Public)
}

func TestAStageNeverHasProductionsVariablesOrAnotherRevisionsAccess(t *testing.T) {
	set := func(revision int, public bool, db string) func(*testing.T, *Writer) error {
		return func(t *testing.T, w *Writer) error {
			return setStage(t, w, "test", revision, StageChanges{Public: &public, Env: env("DB", db)})
		}
	}
	remove := func(t *testing.T, w *Writer) error { return w.DeleteStage(t.Context(), shop, "f", "test") }
	for name, tt := range map[string]struct {
		setUp, change func(*testing.T, *Writer) error
		states        []string
	}{
		"new":      {nil, set(0, true, "a"), []string{"none", "1 a public=true"}},
		"wider":    {set(1, false, "a"), set(2, true, "a"), []string{"1 a public=false", "2 a public=false", "2 a public=true"}},
		"narrower": {set(1, true, "a"), set(2, false, "b"), []string{"1 a public=true", "1 b public=false", "2 b public=false"}},
		"deleted":  {set(1, true, "a"), remove, []string{"1 a public=true", "none"}},
	} {
		for writes, died := 0, true; died; writes++ {
			w, api := withPreview(t, "new")
			if tt.setUp != nil {
				testenv.Must(t, tt.setUp(t, w))
			}
			states := []string{staged(t, w)}
			api.DieAfter(writes)
			api.AfterWrite = func() { states = append(states, staged(t, w)) }
			if err := tt.change(t, w); err != nil && !errors.Is(err, deploytest.ErrDead) {
				t.Fatal(err)
			}
			died = api.Revive()
			if died && states[len(states)-1] != tt.states[len(tt.states)-1] {
				testenv.Must(t, tt.change(t, w))
			}
			testenv.Equal(t, fmt.Sprint(name, ", sent again after ", writes, " writes"), slices.Compact(states), tt.states)
		}
	}
}

func TestAStageKeepsWhatItHasIfTheChangeDoesNotLoad(t *testing.T) {
	w, _ := withPreview(t, "broken")
	wantStatus(t, setStage(t, w, "test", 2, StageChanges{Env: env("DB", "a")}), http.StatusUnprocessableEntity, "main.js:3")
	testenv.Equal(t, "the entries", len(get(t, w).Settings.Spec.Stages), 0)

	testenv.Must(t, setStage(t, w, "test", 2, StageChanges{Env: env("FIX", "1")}))
	breaking := StageChanges{Env: map[string]*string{"FIX": nil, "DB": new("b")}, Public: new(true)}
	wantStatus(t, setStage(t, w, "test", 0, breaking), http.StatusUnprocessableEntity, "main.js:3")
	testenv.Equal(t, "the stage", staged(t, w), "2 live public=false")
	testenv.Equal(t, "the entries", len(get(t, w).Settings.Spec.Stages), 1)

	_, err := w.Promote(t.Context(), shop, "f", Promotion{From: "test"})
	wantStatus(t, err, http.StatusUnprocessableEntity, "main.js:3") // FIX stays behind
	breaking.NoCheck = true
	testenv.Must(t, setStage(t, w, "test", 0, breaking))
	testenv.Equal(t, "the stage", staged(t, w), "2 b public=true")
}

func TestWhichStagesAreRefused(t *testing.T) {
	w, _ := withPreview(t, "new")
	for _, name := range []string{"production", "v7", "Staging", "a.b", "-a", "", strings.Repeat("a", maxStageName+1)} {
		wantStatus(t, setStage(t, w, name, 0, StageChanges{}), http.StatusBadRequest, "")
	}
	wantStatus(t, setStage(t, w, "test", 9, StageChanges{}), http.StatusNotFound, "revision")
	wantStatus(t, setStage(t, w, "test", 0, StageChanges{SecretEnv: env("DB", "UNSET")}), http.StatusBadRequest, "UNSET")

	_, err := w.Create(t.Context(), shop, NewFunction{Name: "f-a", Language: "nodejs", Code: Code{Text: "other"}})
	testenv.Must(t, err)
	_, err = w.SetStage(t.Context(), shop, "f-a", "b", 0, StageChanges{})
	testenv.Must(t, err)
	wantStatus(t, setStage(t, w, "a-b", 0, StageChanges{}), http.StatusConflict, "the stage b of the function f-a")

	large := StageChanges{Env: env("A", strings.Repeat("x", 30<<10))}
	for i := range maxStages {
		stage := fmt.Sprint("pr-", i)
		if i < 8 {
			testenv.Must(t, setStage(t, w, stage, 0, large))
		}
		testenv.Must(t, setStage(t, w, stage, 0, StageChanges{}))
	}
	wantStatus(t, setStage(t, w, "pr-8", 0, large), http.StatusBadRequest, "256 KiB")
	wantStatus(t, setStage(t, w, "more", 0, StageChanges{}), http.StatusForbidden, "can have 20")

	_, err = w.Promote(t.Context(), shop, "f", Promotion{From: "pr-1", Revision: 2})
	wantStatus(t, err, http.StatusConflict, "has revision 1")
}

func TestANewFunctionInheritsNoStageOrRollout(t *testing.T) {
	w, api := withPreview(t, "new")
	testenv.Must(t, setStage(t, w, "test", 1, StageChanges{Public: new(true), Env: env("DB", "a")}))
	testenv.Must(t, rollOut(t, w))
	testenv.Must(t, api.Delete(t.Context(), get(t, w).Function)) // as kubectl does, which leaves all else
	testenv.Must(t, create(t, w))
	f := get(t, w)
	if len(f.Stages()) > 0 || f.Rollout() != nil || f.Objects().Rollout() != nil || staged(t, w) != "none" {
		t.Errorf("it has the stages %v and the roll-out %v", f.Stages(), f.Rollout())
	}
	testenv.Must(t, setStage(t, w, "test", 0, StageChanges{}))
	contains := strings.HasSuffix(staged(t, w), "  public=false")
	testenv.Equal(t, "a stage of the same name is private, with no variable", contains, true)
}

func TestAScheduleKeepsItsStage(t *testing.T) {
	w, _ := withPreview(t, "new")
	_, err := w.Create(t.Context(), shop, NewFunction{Name: "g", Language: "nodejs", Code: Code{Text: "other"}})
	testenv.Must(t, errors.Join(err, setStage(t, w, "test", 0, StageChanges{})))
	_, err = w.CreateSchedule(t.Context(), shop, "s", ScheduleChanges{Function: new("f"), Cron: new("@daily"), Stage: new("test")})
	testenv.Must(t, err)
	update := func(c ScheduleChanges) (ref fissionv1.FunctionReference, err error) {
		timer, err := w.UpdateSchedule(t.Context(), shop, "s", c)
		return timer.Spec.FunctionReference, err
	}
	ref, err := update(ScheduleChanges{Function: new("f"), Cron: new("@hourly")})
	testenv.Must(t, err)
	testenv.Equal(t, "the alias", ref.Alias, "f-test")
	_, err = update(ScheduleChanges{Function: new("g")})
	wantStatus(t, err, http.StatusBadRequest, `no stage "test"`)
	wantStatus(t, w.DeleteStage(t.Context(), shop, "f", "test"), http.StatusConflict, "the schedule s")
	_, err = update(ScheduleChanges{Stage: new("production")})
	testenv.Must(t, errors.Join(err, w.DeleteStage(t.Context(), shop, "f", "test")))
	testenv.Equal(t, "the entries", len(get(t, w).Settings.Spec.Stages), 0)
}
