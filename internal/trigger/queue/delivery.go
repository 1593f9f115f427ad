package queue

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/call/invoke"
)

const (
	// maxErrorBody is how much of a failed call's response body is kept.
	maxErrorBody = 64 << 10
	// maxHeaders bounds the bytes of a message's headers. It leaves space for Tenon's own within a router's limit.
	maxHeaders = 56 << 10
	// quietRefusals is how many refusals in a row count as ordinary backpressure, and are not reported.
	quietRefusals = 3
)

// errOversized means that the broker will never accept a message, because of its size.
var errOversized = errors.New("it is larger than the broker takes")

// message is a Kafka record or a JetStream message.
type message struct {
	// id is the message's position on its broker.
	id      string
	body    []byte
	headers [][2]string
}

// publishFunc publishes m, and returns once the broker has stored it.
type publishFunc func(ctx context.Context, topic string, m message) error

// delivery holds the state of one message while it is being delivered.
type delivery struct {
	*session
	message
	publish publishFunc
	request http.Header
	target  invoke.Target
	// failed counts the calls at which the function failed. refused counts the calls that Tenon has
	// refused to make since the last of those.
	failed, refused int
}

// deliver calls the function with m, with retries. It returns nil once m may be acknowledged, which
// is when the response or the failure has been stored. It gives up only when ctx ends, and even
// then gives a call that is in progress a grace period to finish.
func (s *session) deliver(ctx context.Context, m message, publish publishFunc) error {
	d := &delivery{session: s, message: m, publish: publish, request: requestHeader(m)}
	ref := s.trigger.Spec.FunctionReference
	d.target = invoke.Target{
		Tenant: s.trigger.Namespace, Function: ref.Name, Alias: ref.Alias, Version: ref.Version, Repeatable: true,
		Headers: append(s.config.dialect.headers(d.request), [2]string{idHeader, m.id}),
	}
	defer s.health.set(m.id, nil)
	for {
		select {
		case s.slots <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
		wait, err := d.try(ctx)
		<-s.slots
		if err != nil {
			return err
		}
		if wait == 0 {
			s.series.processed.Inc()
			return nil
		}
		if !lifecycle.Sleep(ctx, wait) {
			return ctx.Err()
		}
	}
}

// try makes one call. It returns how long to wait before the next call, or 0 if the message is finished.
func (d *delivery) try(stop context.Context) (time.Duration, error) {
	if err := stop.Err(); err != nil {
		return 0, err
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(stop))
	defer cancel()
	defer context.AfterFunc(stop, func() {
		lifecycle.Sleep(ctx, d.timings.grace)
		cancel()
	})()

	answer, err := d.call(ctx)
	if ctx.Err() != nil {
		return 0, ctx.Err()
	}
	refused, _ := errors.AsType[*apierror.Error](err)
	if refused != nil {
		answer.Status = refused.Status
		answer.Body = []byte(refused.Message)
	}
	final := d.failed >= d.trigger.Spec.MaxRetries
	switch {
	case refused == nil || answer.Reached:
	case blamesMessage(refused.Status):
		final = true // no retry can succeed, and waiting would block the other messages for ever
	default:
		return d.waitAfterRefusal(refused), nil
	}
	d.refused = 0
	d.health.set(d.id, nil)
	switch {
	case refused == nil && d.config.dialect.succeeded(answer.Status):
		return 0, d.respond(ctx, answer)
	case final:
		return 0, d.giveUp(ctx, answer.Status, answer.Body)
	}
	d.failed++
	return d.timings.backoff(d.failed-1, d.timings.maxBackoff), nil
}

// blamesMessage reports whether Tenon's refusal with the given status is caused by the message itself.
func blamesMessage(status int) bool {
	return status == http.StatusBadRequest || status == http.StatusRequestEntityTooLarge ||
		status == http.StatusRequestHeaderFieldsTooLarge
}

func (d *delivery) call(ctx context.Context) (invoke.Answer, error) {
	var head bytes.Buffer
	_ = d.request.Write(&head)
	if head.Len() > maxHeaders {
		return invoke.Answer{}, apierror.New(http.StatusRequestHeaderFieldsTooLarge,
			"the message's headers are over the limit of %d bytes", maxHeaders)
	}
	request := &http.Request{
		Method: http.MethodPost,
		URL:    &url.URL{Path: "/"},
		Host:   "router.fission",
		Header: d.request.Clone(),
		Body:   http.NoBody,
	}
	if len(d.body) > 0 {
		request.Body = io.NopCloser(bytes.NewReader(d.body))
		request.ContentLength = int64(len(d.body))
	}
	limit := maxErrorBody
	if d.trigger.Spec.ResponseTopic != "" {
		limit = d.config.messageSize
	}
	return invoke.Call(d.router, request.WithContext(ctx), d.target, limit)
}

// waitAfterRefusal returns how long to wait after Tenon has refused a call. The function has not
// seen the message, so the refusal does not count as a retry.
func (d *delivery) waitAfterRefusal(refused *apierror.Error) time.Duration {
	d.refused++
	if d.refused > quietRefusals {
		reason := reasonUnavailable
		if refused.Status == http.StatusTooManyRequests {
			reason = "Throttled"
		}
		d.health.set(d.id, problemf(reason,
			"Messages wait on the broker, since the function cannot be called: %s", refused.Message))
	}
	longest := d.timings.maxBlockedBackoff
	wait := max(d.timings.backoff(d.refused-1, longest), refused.RetryAfter)
	return min(wait, longest)
}

// respond publishes the function's response to the response topic, if the trigger has one.
func (d *delivery) respond(ctx context.Context, answer invoke.Answer) error {
	topic := d.trigger.Spec.ResponseTopic
	if topic == "" {
		return nil
	}
	if answer.Truncated {
		return d.giveUp(ctx, http.StatusBadGateway,
			fmt.Appendf(nil, "the answer is over the plan's queues.messageSize of %d bytes", d.config.messageSize))
	}
	err := d.send(ctx, topic, message{body: answer.Body, headers: responseHeaders(answer.Header)})
	if errors.Is(err, errOversized) {
		return d.giveUp(ctx, http.StatusBadGateway,
			fmt.Appendf(nil, "the answer of %d bytes cannot go to %s: %v", len(answer.Body), topic, err))
	}
	return err
}

func (d *delivery) report(f failure) message {
	report := d.config.dialect.report(f)
	report.headers = append(report.headers, [2]string{idHeader, d.id})
	return report
}

// send retries until the broker has stored m, or rejects it as too large. The function is not called again meanwhile.
func (d *delivery) send(ctx context.Context, topic string, m message) error {
	m = withTraceContext(m, d.request)
	for failures := 0; ; failures++ {
		limited, cancel := context.WithTimeout(ctx, brokerTimeout)
		err := d.publish(limited, topic, m)
		cancel()
		if err == nil || errors.Is(err, errOversized) || ctx.Err() != nil {
			return err
		}
		d.health.set(d.id, problemf("PublishFailed",
			"Messages wait on the broker, since nothing can be published to %s. %s", topic, verdictOf(err).Message))
		if !lifecycle.Sleep(ctx, d.timings.backoff(failures, d.timings.maxBlockedBackoff)) {
			return ctx.Err()
		}
	}
}
