package canary

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
)

// basis is all that a window's calls are evidence about. If any of it changes, the window starts again.
type basis struct {
	canary, trigger types.UID
	spec            fissionv1.CanaryConfigSpec
	// generation is the trigger's.
	generation int64
}

// window sums the new function's calls over all routers, between two judgements.
type window struct {
	basis
	ends time.Time
	sum  Counts
	// last is the latest of each series.
	last map[string]Counts
	// missed is how many readings in a row have lacked a router.
	missed int
	// idle is set once it has ended with no call, and has been extended.
	idle bool
}

func newWindow(b basis, ends time.Time) *window {
	return &window{basis: b, ends: ends, last: map[string]Counts{}}
}

// add takes what each series has gained. The first reading of one only sets where it
// starts, since its earlier calls may be older than the window. What a router has
// added stays when it goes.
func (w *window) add(readings []Reading, complete bool) {
	before := w.last
	if w.missed++; complete {
		w.missed, w.last = 0, make(map[string]Counts, len(readings))
	}
	for _, r := range readings {
		if last, known := before[r.Series]; known {
			w.sum.Succeeded += r.Succeeded - last.Succeeded
			w.sum.Failed += r.Failed - last.Failed
		}
		w.last[r.Series] = r.Counts
	}
}

func (c Counts) calls() int64 { return c.Succeeded + c.Failed }

// percentFailed is truncated, as in Fission.
func (c Counts) percentFailed() int64 { return 100 * c.Failed / max(c.calls(), 1) }

// weights are those of a canary's two functions.
type weights struct{ older, newer int64 }

var rolledBack, promoted = weights{older: 100}, weights{newer: 100}

func (w weights) stepped(increment int) weights {
	if by := int64(min(increment, 100)); w.newer+by < 100 {
		return weights{older: max(w.older-by, 0), newer: w.newer + by}
	}
	return promoted
}
