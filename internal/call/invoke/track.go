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
	// SentAfter is how long an instance must have had a tracked call before the router announces it as sent.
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
	// Undeliverable means that it was not sent, and that trying again will not help: the function does not load, or the
	// body is too large.
	Undeliverable
	// Postponed means that it was not sent, because Tenon refused it, was unavailable, or is stopping.
	Postponed
)

// Track is Call for a trigger that must deliver an event once. It keeps none of the answer's body.
//
// If the function does not answer at once, sent is called while it runs, perhaps more than once and from another
// goroutine. The trigger can then record the delivery early, so that the next leader does not repeat the call if this
// one dies meanwhile.
func Track(router Router, r *http.Request, target Target, sent func()) (Answer, Fate, error) {
	parent := r.Context()
	if err := parent.Err(); err != nil {
		return Answer{}, Postponed, err
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(parent))
	defer cancel()
	defer context.AfterFunc(parent, func() {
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
	case apierror.HasStatus(err, http.StatusNotFound): // the router's cache does not have the function yet
		return answer, Postponed, err
	case answer.Outcome == Failed:
		return answer, Undeliverable, err
	case announced.Load(): // and then the router went away, or ctx ended
		return answer, Delivered, err
	}
	return answer, Postponed, err
}
