package watch

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"sync"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/call/async"
	"github.com/tenon-faas/tenon/internal/call/invoke"
	"github.com/tenon-faas/tenon/internal/call/versions"
)

// send returns once the event has been sent to the function, or has become a dead letter. It does not wait for the
// call to finish, so that the feed can record the event at once. The next send waits for that call.
func (r *runner) send(ctx context.Context, event watch.EventType, object []byte) error {
	if r.calling != nil {
		if err := lifecycle.Await(ctx, r.calling); err != nil {
			return err
		}
	}
	var err error
	sent := make(chan struct{})
	done := make(chan struct{})
	r.calling = done
	go func() {
		defer close(done)
		err = r.deliver(ctx, r.callFor(event, object), sync.OnceFunc(func() { close(sent) }))
	}()
	select {
	case <-sent:
		return nil
	case <-done:
	}
	select {
	case <-sent: // the event was sent, even if ctx has ended since
		return nil
	default:
		return err
	}
}

// callFor returns the call for an event, in the form in which it is stored if it fails.
func (r *runner) callFor(event watch.EventType, object []byte) async.DeadLetter {
	var body bytes.Buffer
	_ = json.Indent(&body, object, "", "    ") // the feed has encoded it
	body.WriteByte('\n')
	return async.DeadLetter{
		Trigger: r.trigger.UID, Key: fmt.Sprintf("%s of %s", event, nameIn(object)),
		Ref: versions.RefOf(r.trigger.Spec.FunctionReference), Body: body.Bytes(),
		Added: [][2]string{{"X-Fission-Watch-Name", r.trigger.Name}},
		Header: http.Header{
			"Content-Type":             {"application/json"},
			"X-Kubernetes-Event-Type":  {string(event)},
			"X-Kubernetes-Object-Type": {kindOf(r.trigger).name},
		},
	}
}

// deliver calls the function, with retries. It fails only if ctx ends before the call was sent to
// the function, or before the call's failure was stored.
func (r *runner) deliver(ctx context.Context, call async.DeadLetter, sent func()) error {
	for waits := 1; ; waits++ {
		if !lifecycle.Sleep(ctx, r.limiter.Reserve().Delay()) {
			return ctx.Err()
		}
		answer, fate, err := r.call(ctx, call, sent)
		if err != nil && ctx.Err() != nil && fate == invoke.Delivered {
			return nil
		} else if err != nil && ctx.Err() != nil {
			return ctx.Err()
		}
		result, failed := resultOf(answer, err)
		r.update(func(p *progress) { p.result, p.failed = result, failed })
		if fate != invoke.Postponed {
			call.Tries++
		}
		call.Error = fmt.Sprintf("The event %s, of the trigger %s, failed: %s", call.Key, r.trigger.Name, result)
		switch {
		case fate == invoke.Delivered:
			outcome := "succeeded"
			if failed {
				outcome = "failed"
			}
			r.events.WithLabelValues(outcome).Inc()
			if err != nil || answer.Status >= http.StatusInternalServerError {
				return r.keepFailed(ctx, call, sent)
			}
			return nil
		case call.Tries >= maxTries, apierror.HasStatus(err, http.StatusRequestEntityTooLarge):
			if r.giveUp(ctx, call) {
				return nil
			}
		}
		if !lifecycle.Sleep(ctx, pauseAfter(waits)) {
			return ctx.Err()
		}
	}
}

func (r *runner) call(ctx context.Context, call async.DeadLetter, sent func()) (invoke.Answer, invoke.Fate, error) {
	request := &http.Request{
		Method: http.MethodPost, URL: &url.URL{Path: "/"}, Host: "router.fission", Header: call.Header.Clone(),
		Body: io.NopCloser(bytes.NewReader(call.Body)), ContentLength: int64(len(call.Body)),
	}
	target := invoke.Target{
		Tenant: r.trigger.Namespace, Function: call.Function, Alias: call.Alias, Version: call.Version,
		Headers: call.Added, Repeatable: true,
	}
	return invoke.Track(r.router, request.WithContext(ctx), target, sent)
}

func resultOf(answer invoke.Answer, err error) (result string, failed bool) {
	if err != nil {
		return kube.Excerpt(err.Error()), true
	}
	return strconv.Itoa(answer.Status), answer.Status >= http.StatusBadRequest
}

func nameIn(object []byte) string {
	var head struct{ Metadata struct{ Name string } }
	_ = json.Unmarshal(object, &head)
	return head.Metadata.Name
}
