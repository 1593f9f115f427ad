package canary

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
)

// windowInputs is the configuration that a window's calls are evidence about. If any of it changes, the window starts
// again.
type windowInputs struct {
	canary, split types.UID
	spec          fissionv1.CanaryConfigSpec
	// generation is the split's.
	generation int64
}

// window sums the new function's calls over all routers, from one decision to the next.
type window struct {
	windowInputs
	ends time.Time
	sum  Counts
	// last holds the latest reading of each series.
	last map[string]Counts
	// missed is how many polls in a row have lacked a router.
	missed int
	// idle is set once the window has ended without a call, and has been extended.
	idle bool
}

func newWindow(b windowInputs, ends time.Time) *window {
	return &window{windowInputs: b, ends: ends, last: map[string]Counts{}}
}

// add adds what each series has gained since its last reading. complete is set if every router answered.
//
// The first reading of a series only sets its baseline, since its earlier calls may be older than the window. What a
// router has contributed stays in the sum when that router stops.
func (w *window) add(readings []Reading, complete bool) {
	before := w.last
	w.missed++
	if complete {
		w.missed = 0
		w.last = make(map[string]Counts, len(readings))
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

// percentFailed rounds down, as Fission does.
func (c Counts) percentFailed() int64 { return 100 * c.Failed / max(c.calls(), 1) }

// weights are those of a canary's two functions or versions.
type weights struct{ older, newer int64 }

var rolledBack, promoted = weights{older: 100}, weights{newer: 100}

// stepped returns the weights after one more step.
func (w weights) stepped(increment int) weights {
	if by := int64(min(increment, 100)); w.newer+by < 100 {
		return weights{older: max(w.older-by, 0), newer: w.newer + by}
	}
	return promoted
}
