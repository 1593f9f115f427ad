package invoke

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
)

const (
	// SentAfter is how long an instance has had a tracked call when the router says so.
	SentAfter = 200 * time.Millisecond
	// trackGrace is how long a tracked call outlives its context, to learn whether it was sent.
	trackGrace = 500 * time.Millisecond
)

// Fate says whether a tracked call must be made again.
type Fate int

// The fates.
const (
	// Delivered means that the function was sent the call, whatever came of it.
	Delivered Fate = iota
	// Undeliverable means that it was not, by its own fault or the call's: it does not load, or the body is too large.
	Undeliverable
	// Postponed means that it was not, because Tenon refused, was away, or is stopping.
	Postponed
)

// Track is Call for a trigger that must deliver an event once, and keeps none of the answer's body.
//
// If the function does not answer at once, sent is called while it runs, perhaps more than once and from another
// goroutine. So the trigger can record the delivery early, and a leader that dies during the call is not repeated.
func Track(router Router, r *http.Request, target Target, sent func()) (Answer, Fate, error) {
	stopping := r.Context()
	if err := stopping.Err(); err != nil {
		return Answer{}, Postponed, err
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(stopping))
	defer cancel()
	defer context.AfterFunc(stopping, func() {
		lifecycle.Sleep(ctx, trackGrace)
		cancel()
	})()

	var announced atomic.Bool
	target.Track = true
	target.sent = func() {
		announced.Store(true)
		sent()
	}
	answer, err := Call(router, r.WithContext(ctx), target, 0)
	switch {
	case answer.Outcome == Unsent && err == nil: // the router saw its caller leave, and wrote no refusal
		return answer, Postponed, context.Canceled
	case answer.Outcome == Unsent && !answer.Reached:
		return answer, Postponed, err
	case answer.Reached:
		return answer, Delivered, err
	case apierror.Has(err, http.StatusNotFound): // the router has not heard of the function yet
		return answer, Postponed, err
	case answer.Outcome == Failed:
		return answer, Undeliverable, err
	case announced.Load(): // and then the router went away, or ctx ended
		return answer, Delivered, err
	}
	return answer, Postponed, err
}
