package queue

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/call/async"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// DeadLetters stores messages that have failed. [async.Store] implements it.
type DeadLetters interface {
	Keep(ctx context.Context, t tenant.Tenant, letter async.DeadLetter) error
}

// giveUp handles a message whose last attempt has failed. It returns nil once the failure is reported on the error
// topic, or the message is a dead letter, or the function has handled the message after all.
func (d *delivery) giveUp(ctx context.Context, status int, answer []byte) error {
	topic, reported := d.trigger.Spec.ErrorTopic, false
	if topic != "" {
		report := d.report(failure{d.body, d.request, status, answer[:min(len(answer), maxErrorBody)]})
		err := d.send(ctx, topic, report)
		reported = err == nil
		if errors.Is(err, errOversized) { // report without the body: the id still identifies the message
			err = d.send(ctx, topic, d.report(failure{status: status, answer: answer[:min(len(answer), 256)]}))
		}
		if err != nil && !errors.Is(err, errOversized) {
			return err
		}
	}
	failed := fmt.Sprintf("failed with %d, on try %d.", status, d.failed+1)
	excerpt := fmt.Sprintf("The answer: %.300q", answer[:min(len(answer), 300)])
	var fate string
	switch {
	case reported:
		fate = "It is reported on " + topic + "."
	case status < http.StatusBadRequest: // such as a 204, which the kind fission takes for a failure
		fate = "The function has handled it, so it is not kept."
	default:
		fate = "It is kept as a dead letter; see tenon calls list --state dead."
		why := fmt.Sprintf("The message %s of the trigger %s %s %s", d.id, d.trigger.Name, failed, excerpt)
		if err := d.storeDeadLetter(ctx, why); err != nil {
			return err
		}
	}
	d.series.failed.Inc()
	d.failures.Do(func() {
		d.warn(d.trigger, "MessageFailed", fmt.Sprintf("The message %s %s %s %s", d.id, failed, fate, excerpt))
	})
	return nil
}

// storeDeadLetter retries until the message is stored as a dead letter. The function is not called again meanwhile.
func (d *delivery) storeDeadLetter(ctx context.Context, why string) error {
	letter := async.DeadLetter{
		Trigger: d.trigger.UID, Key: d.id, Ref: versions.RefOf(d.trigger.Spec.FunctionReference),
		Header: d.request, Added: d.target.Headers, Body: d.body, Tries: d.failed + 1, Error: why,
	}
	for failures := 0; ; failures++ {
		err := d.deadLetters.Keep(ctx, d.tenant, letter)
		if err == nil || ctx.Err() != nil {
			return err
		}
		d.health.set(d.id, problemf("DeadLetterRefused",
			"Messages wait on the broker, since %s has failed and cannot be kept as a dead letter: %v", d.id, err))
		if !lifecycle.Sleep(ctx, d.timings.backoff(failures, d.timings.maxBlockedBackoff)) {
			return ctx.Err()
		}
	}
}
