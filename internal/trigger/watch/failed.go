package watch

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/call/async"
	"github.com/tenon-faas/tenon/internal/store/stream"
)

// keepFailed stores an event at which the function has failed as a dead letter. It fails only if ctx ends first.
//
// While the dead letters have no space, later events wait, and this event is saved in the checkpoint for the next
// leader. recorded is called at that point, because the event then need not be sent again.
func (r *runner) keepFailed(ctx context.Context, call async.DeadLetter, recorded func()) error {
	saved := r.feed.saved
	for waits := 1; ; waits++ {
		err := r.keep(ctx, call)
		if !r.mustWait(ctx, call, err) {
			saved.clearFailed(ctx)
			return nil
		}
		if saved.saveFailed(ctx, call) == nil {
			recorded()
		}
		if !lifecycle.Sleep(ctx, pauseAfter(waits)) {
			return ctx.Err()
		}
	}
}

// giveUp stores an event that cannot reach the function as a dead letter. It reports false if the
// event must wait for space.
func (r *runner) giveUp(ctx context.Context, call async.DeadLetter) bool {
	err := r.keep(ctx, call)
	switch {
	case r.mustWait(ctx, call, err):
		return false
	case err != nil:
		r.events.WithLabelValues("dropped").Inc()
	default:
		r.events.WithLabelValues("dead").Inc()
		r.warn("EventFailed", call.Error+". It is kept as a dead letter; see tenon calls list --state dead.")
	}
	return true
}

// mustWait warns of an error in storing a dead letter, and reports whether a later attempt can succeed.
func (r *runner) mustWait(ctx context.Context, call async.DeadLetter, err error) bool {
	switch {
	case err == nil:
		return false
	case apierror.HasStatus(err, http.StatusRequestEntityTooLarge): // it will never fit
		r.warn("EventDropped", fmt.Sprintf("%s. It cannot be kept as a dead letter: %v", call.Error, err))
		return false
	case ctx.Err() == nil:
		r.warn("DeadLetterRefused",
			fmt.Sprintf("Events wait, since the event %s cannot be kept as a dead letter: %v", call.Key, err))
	}
	return true
}

func (c *checkpoint) failedSubject() string { return c.key + ".failed" }

// saveFailed stores the event that waits to become a dead letter, unless that has been done.
func (c *checkpoint) saveFailed(ctx context.Context, call async.DeadLetter) error {
	if c.failed != nil {
		return nil
	}
	ctx, cancel := withGrace(ctx)
	defer cancel()
	share, err := c.share(ctx)
	if err != nil {
		return err
	}
	data := stream.PackJSON(call)
	if int64(len(data)) > share {
		return errors.New("the checkpoint has no room")
	}
	if _, err := c.store.Append(ctx, c.failedSubject(), "", data); err != nil {
		return err
	}
	c.failed = &call
	return nil
}

// clearFailed deletes the event that saveFailed has stored, if there is one.
func (c *checkpoint) clearFailed(ctx context.Context) {
	if c.failed == nil {
		return
	}
	ctx, cancel := withGrace(ctx)
	defer cancel()
	_ = c.store.Purge(ctx, c.failedSubject(), 0) // on failure, the next leader finds that it is a dead letter already
	c.failed = nil
}
