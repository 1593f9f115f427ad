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

// keepFailed makes a dead letter of an event at which the function has failed, and fails only if ctx ends first.
//
// While there is no room the later events wait, and this one is put in the checkpoint for the next
// leader. recorded is called then, since the event need not be sent again.
func (f *follower) keepFailed(ctx context.Context, call async.DeadLetter, recorded func()) error {
	saved := f.feed.saved
	for waits := 1; ; waits++ {
		err := f.keep(ctx, call)
		if !f.mustWait(ctx, call, err) {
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

// giveUp keeps an event that cannot reach the function. It reports false if the event must wait for room.
func (f *follower) giveUp(ctx context.Context, call async.DeadLetter) bool {
	err := f.keep(ctx, call)
	switch {
	case f.mustWait(ctx, call, err):
		return false
	case err != nil:
		f.events.WithLabelValues("dropped").Inc()
	default:
		f.events.WithLabelValues("dead").Inc()
		f.warn("EventFailed", call.Error+". It is kept as a dead letter; see tenon calls list --state dead.")
	}
	return true
}

// mustWait warns of an error in keeping a dead letter, and reports whether a later try can succeed.
func (f *follower) mustWait(ctx context.Context, call async.DeadLetter, err error) bool {
	switch {
	case err == nil:
		return false
	case apierror.Has(err, http.StatusRequestEntityTooLarge): // for which there will never be room
		f.warn("EventDropped", fmt.Sprintf("%s. It cannot be kept as a dead letter: %v", call.Error, err))
		return false
	case ctx.Err() == nil:
		f.warn("DeadLetterRefused",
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
	ctx, cancel := outlive(ctx)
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

// clearFailed deletes that event, if there is one.
func (c *checkpoint) clearFailed(ctx context.Context) {
	if c.failed == nil {
		return
	}
	ctx, cancel := outlive(ctx)
	defer cancel()
	_ = c.store.Purge(ctx, c.failedSubject(), 0) // or else the next leader finds that it is a dead letter already
	c.failed = nil
}
