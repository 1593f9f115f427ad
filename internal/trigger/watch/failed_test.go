package watch

import (
	"errors"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/tenon-faas/tenon/internal/base/apierror"
)

// failingFixture has two events and no space for dead letters. Its function fails at the first
// event, slowly or at once.
func failingFixture(slow bool) *fixture {
	w := newFixture()
	w.noSpace = apierror.TooManyRequests(time.Second, "no room")
	w.answer = func(response http.ResponseWriter, obj sent) {
		if obj.Metadata.Name != "a" {
			return
		}
		if slow {
			response.WriteHeader(http.StatusProcessing)
			time.Sleep(time.Second)
		}
		response.WriteHeader(http.StatusInternalServerError)
	}
	w.write(watch.Added, "a", "1", "x")
	w.write(watch.Added, "b", "2", "x")
	return w
}

func TestAFailedEventWaitsForSpaceOverStopsAndLeaders(t *testing.T) {
	for _, slow := range []bool{false, true} {
		for _, newLeader := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				w := failingFixture(slow)
				w.runFor(t, time.Hour)
				if newLeader {
					w.changeLeader()
				}
				w.runFor(t, time.Hour)
				w.expect(t, "ADDED a=x")

				w.noSpace = nil
				w.runFor(t, time.Minute)
				w.changeLeader()
				w.runFor(t, time.Minute)
				w.expect(t, "ADDED b=x")
				if !slices.Equal(w.dead, []string{"ADDED of a"}) {
					t.Errorf("slow %t, new leader %t: the dead letters are %q", slow, newLeader, w.dead)
				}
			})
		}
	}
}

func TestAFailedEventThatIsStoredNowhereComesAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := failingFixture(false)
		w.store.down = errors.New("not connected")
		w.runFor(t, time.Hour)
		w.store.down, w.noSpace = nil, nil
		w.runFor(t, time.Minute)
		w.expect(t, "ADDED a=x", "ADDED a=x", "ADDED b=x")
	})
}
