package launcher

import (
	"errors"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenon-faas/tenon/test/testenv"
)

// newLineage returns a lineage whose parents take a second to start, or to fail while *broken is set.
func newLineage(t *testing.T, broken *error) *lineage {
	return &lineage{start: func() (*parent, error) {
		time.Sleep(time.Second)
		if *broken != nil {
			return nil, *broken
		}
		file, err := os.Open(os.DevNull)
		t.Cleanup(func() { _ = file.Close() })
		return &parent{requests: Socket{file}}, err
	}}
}

func mustUse(t *testing.T, l *lineage) *parent {
	t.Helper()
	p, err := l.use()
	testenv.Must(t, err)
	return p
}

func TestAParentIsReplacedWithoutHoldingUpAFork(t *testing.T) {
	for name, wearOut := range map[string]func(*testing.T, *lineage){
		"by age": func(*testing.T, *lineage) { time.Sleep(maxParentAge) },
		"by forks": func(t *testing.T, l *lineage) {
			for range maxForks - 2 {
				mustUse(t, l)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l := newLineage(t, new(error))
				first := mustUse(t, l)
				wearOut(t, l)
				due := time.Now()
				mustUse(t, l) // which starts the successor
				if mustUse(t, l) != first || time.Since(due) > 0 {
					t.Fatal("a fork has waited for the successor")
				}
				time.Sleep(2 * time.Second)
				if mustUse(t, l) == first {
					t.Error("the parent has not been replaced")
				}
				if err := first.requests.Close(); !errors.Is(err, os.ErrClosed) {
					t.Error("the old parent has not been let go")
				}
			})
		})
	}
}

func TestAParentThatDoesNotStartIsTriedAgainLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		failure := errors.New("no ctypes")
		broken := failure
		l := newLineage(t, &broken)
		for range 2 {
			if _, err := l.use(); !errors.Is(err, failure) {
				t.Fatalf("got %v", err)
			}
			broken = nil
		}
		time.Sleep(retryPeriod)
		first := mustUse(t, l)
		l.drop(first)
		second := mustUse(t, l)
		l.drop(first)
		if second == first || mustUse(t, l) != second {
			t.Error("a failed parent must be replaced, and only once")
		}
	})
}
