package deploy

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/test/deploytest"
	"github.com/tenon-faas/tenon/test/testenv"
)

func rollOut(t *testing.T, w *Writer) error {
	_, err := w.Promote(t.Context(), shop, "f", Promotion{Revision: 2, Steps: &Steps{Share: 30, Step: 10, Interval: "1m"}})
	return err
}

func publish(revision int) func(*testing.T, *Writer) error {
	return func(t *testing.T, w *Writer) error {
		_, err := w.Promote(t.Context(), shop, "f", Promotion{Revision: revision})
		return err
	}
}

// endCanary writes what the canary's controller does at the end.
func endCanary(status, reason, version string) func(*testing.T, *Writer) error {
	return func(t *testing.T, w *Writer) error {
		f := get(t, w)
		alias := f.rolloutAlias()
		alias.Spec = fissionv1.FunctionAliasSpec{FunctionName: "f", Version: version}
		f.Canary.Status.Status = status
		f.Canary.Status.Conditions, _ = kube.Verdict{Reason: reason}.Apply(nil, 0)
		return errors.Join(w.Client.Update(t.Context(), alias), w.Client.Update(t.Context(), f.Canary))
	}
}

// served describes where production's calls go, according to the stored objects.
func served(t *testing.T, w *Writer) string {
	split := get(t, w).Objects().Production()
	if split.Secondary == nil {
		return fmt.Sprint(split.Primary.Sequence)
	}
	return fmt.Sprintf("%d+%d", split.Primary.Sequence, split.Secondary.Sequence)
}

func TestHowARolloutEnds(t *testing.T) {
	type step = func(*testing.T, *Writer) error
	succeed := endCanary(fissionv1.CanarySucceeded, "Succeeded", "f-v2")
	fail := endCanary(fissionv1.CanaryFailed, fissionv1.CanaryRolledBack, "f-v1")
	cancel := func(t *testing.T, w *Writer) error {
		_, err := w.CancelRollout(t.Context(), shop, "f")
		return err
	}
	edit := func(t *testing.T, w *Writer) error {
		fn := get(t, w).Function
		fn.Spec.FunctionTimeout = 7
		return w.Client.Update(t.Context(), fn)
	}
	deployOld := func(t *testing.T, w *Writer) error { return deployWith(t, w, "old", Changes{}) }
	deployThird := func(t *testing.T, w *Writer) error { return deployWith(t, w, "third", Changes{}) }
	for name, tt := range map[string]struct {
		steps []step
		state string
		// served are the revisions that calls reach after each write, from the start of the roll-out.
		served []string
	}{
		"success":                        {[]step{succeed}, RolloutSucceeded, []string{"2"}},
		"errors":                         {[]step{fail}, RolloutRolledBack, []string{"1"}},
		"finished":                       {[]step{rollOut, publish(2)}, RolloutSucceeded, []string{"2"}},
		"cancelled twice":                {[]step{cancel, cancel}, RolloutCancelled, []string{"1"}},
		"a rollback":                     {[]step{rollBack}, RolloutCancelled, []string{"1"}},
		"the old revision":               {[]step{publish(1)}, RolloutCancelled, []string{"1"}},
		"the old code":                   {[]step{deployOld}, RolloutCancelled, []string{"1"}},
		"an edit":                        {[]step{edit}, RolloutCancelled, []string{"0"}},
		"a deploy just after success":    {[]step{succeed, deployThird}, RolloutCancelled, []string{"2", "3"}},
		"a rollback just after success":  {[]step{succeed, rollBack}, RolloutSucceeded, []string{"2", "1"}},
		"a rollback just after a finish": {[]step{publish(2), rollBack}, RolloutSucceeded, []string{"2", "1"}},
		"a rollback just after a deploy": {[]step{deployThird, rollBack}, RolloutCancelled, []string{"3", "1"}},
	} {
		for writes, died := 0, true; died; writes++ {
			w, api := withPreview(t, "new")
			testenv.Must(t, rollOut(t, w))
			states := []string{served(t, w)}
			var mu sync.Mutex // the mirror is written beside the pointer
			api.AfterWrite = func() {
				mu.Lock()
				defer mu.Unlock()
				states = append(states, served(t, w))
			}
			for _, step := range tt.steps {
				testenv.Must(t, step(t, w))
			}
			api.DieAfter(writes)
			if err := w.SettleRollout(t.Context(), shop, "f"); err != nil && !errors.Is(err, deploytest.ErrDead) {
				t.Fatal(err)
			}
			died = api.Revive()
			testenv.Must(t, w.SettleRollout(t.Context(), shop, "f"))
			f := get(t, w)
			what := fmt.Sprint(name, ", with a leader that dies after ", writes, " writes")
			testenv.Equal(t, what, slices.Compact(states), append([]string{"1+2"}, tt.served...))
			testenv.Equal(t, what, []any{f.Rollout().State, f.Canary.Finished(), len(f.Aliases)}, []any{tt.state, true, 0})
		}
	}
}

func TestARolloutsAliasStaysUntilEveryRouterHasThePublish(t *testing.T) {
	w, _ := withPreview(t, "new")
	testenv.Must(t, errors.Join(rollOut(t, w), endCanary(fissionv1.CanarySucceeded, "Succeeded", "f-v2")(t, w)))
	w.Observers = deploytest.Observers{Silent: true}
	wantStatus(t, w.SettleRollout(t.Context(), shop, "f"), http.StatusServiceUnavailable, "router")
	f := get(t, w)
	testenv.Equal(t, "the revision, and the aliases", []int{f.CurrentRevision(), len(f.Aliases)}, []int{2, 1})
	w.Observers = deploytest.Observers{}
	_, err := w.CancelRollout(t.Context(), shop, "f")
	wantStatus(t, err, http.StatusConflict, "has succeeded")
}

func TestAFunctionHasOneRolloutAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, api := withPreview(t, "new")
		api.DieAfter(1) // between the canary and the alias
		if err := rollOut(t, w); !errors.Is(err, deploytest.ErrDead) {
			t.Fatal(err)
		}
		api.Revive()
		testenv.Equal(t, "production", served(t, w), "1")
		wantStatus(t, rollOut(t, w), http.StatusConflict, "under way")
		time.Sleep(rolloutStartTime + time.Second)
		testenv.Equal(t, "the state", get(t, w).Rollout().State, RolloutCancelled)

		testenv.Must(t, rollOut(t, w))
		r := get(t, w).Rollout()
		testenv.Equal(t, "the roll-out", []any{r.State, r.From, r.To, r.Share}, []any{RolloutRunning, 1, 2, 30})
		_, err := w.Promote(t.Context(), shop, "f", Promotion{Revision: 2, Steps: &Steps{Share: 5, Step: 5, Interval: "1s"}})
		wantStatus(t, err, http.StatusConflict, "under way")
	})
}
