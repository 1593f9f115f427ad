package queue

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/call/invoke"
)

const (
	// maxComplaint is how much of a failed call's answer is kept.
	maxComplaint = 64 << 10
	// maxHeaders leaves room for Tenon's own within what a router takes.
	maxHeaders = 56 << 10
	// quietRefusals is how many in a row are ordinary backpressure, and no news.
	quietRefusals = 3
)

// errOversized is what a broker says of a message that it will never take.
var errOversized = errors.New("it is larger than the broker takes")

// message is a Kafka record or a JetStream message.
type message struct {
	// id is where it is on its broker.
	id      string
	body    []byte
	headers [][2]string
}

// publisher returns once the broker has stored m.
type publisher func(ctx context.Context, topic string, m message) error

// delivery is the work on one message.
type delivery struct {
	*session
	message
	publish publisher
	request http.Header
	target  invoke.Target
	// failed counts the calls that the function failed, and refused those since then that Tenon did not make.
	failed, refused int
}

// deliver returns nil once m may be acknowledged: its answer, or its failure, has been
// stored. It gives up only if ctx ends, and then lets a call under way finish if that is quick.
func (s *session) deliver(ctx context.Context, m message, publish publisher) error {
	d := &delivery{session: s, message: m, publish: publish, request: requestHeader(m)}
	d.target = invoke.Target{
		Tenant: s.trigger.Namespace, Function: s.trigger.Spec.FunctionReference.Name, Repeatable: true,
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
		if <-s.slots; err != nil {
			return err
		} else if wait == 0 {
			s.series.processed.Inc()
			return nil
		}
		if !lifecycle.Sleep(ctx, wait) {
			return ctx.Err()
		}
	}
}

// try makes one call. It returns the wait before the next, or 0 if the message is done with.
func (d *delivery) try(stop context.Context) (time.Duration, error) {
	if err := stop.Err(); err != nil {
		return 0, err
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(stop))
	defer cancel()
	defer context.AfterFunc(stop, func() {
		lifecycle.Sleep(ctx, d.pace.grace)
		cancel()
	})()

	answer, err := d.call(ctx)
	if ctx.Err() != nil {
		return 0, ctx.Err()
	}
	refused, _ := errors.AsType[*apierror.Error](err)
	if refused != nil {
		answer.Status, answer.Body = refused.Status, []byte(refused.Message)
	}
	final := d.failed >= d.trigger.Spec.MaxRetries
	switch {
	case refused == nil || answer.Reached:
	case slices.Contains([]int{http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusRequestHeaderFieldsTooLarge}, refused.Status):
		final = true // the fault is in this message, and waiting would hold up the others for ever
	default:
		return d.hold(refused), nil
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
	return d.pace.backoff(d.failed-1, d.pace.longest), nil
}

func (d *delivery) call(ctx context.Context) (invoke.Answer, error) {
	var head bytes.Buffer
	if _ = d.request.Write(&head); head.Len() > maxHeaders {
		return invoke.Answer{}, apierror.New(http.StatusRequestHeaderFieldsTooLarge, "the message's headers are over the limit of %d bytes", maxHeaders)
	}
	request := &http.Request{Method: http.MethodPost, URL: &url.URL{Path: "/"}, Host: "router.fission", Header: d.request.Clone(), Body: http.NoBody}
	if len(d.body) > 0 {
		request.Body, request.ContentLength = io.NopCloser(bytes.NewReader(d.body)), int64(len(d.body))
	}
	limit := maxComplaint
	if d.trigger.Spec.ResponseTopic != "" {
		limit = d.config.messageSize
	}
	return invoke.Call(d.router, request.WithContext(ctx), d.target, limit)
}

// hold returns how long a message waits that the function has not seen. That costs it no retry.
func (d *delivery) hold(refused *apierror.Error) time.Duration {
	if d.refused++; d.refused > quietRefusals {
		reason := reasonUnavailable
		if refused.Status == http.StatusTooManyRequests {
			reason = "Throttled"
		}
		d.health.set(d.id, fault(reason, "Messages wait on the broker, since the function cannot be called: %s", refused.Message))
	}
	return min(max(d.pace.backoff(d.refused-1, d.pace.longestHeld), refused.RetryAfter), d.pace.longestHeld)
}

func (d *delivery) respond(ctx context.Context, answer invoke.Answer) error {
	topic := d.trigger.Spec.ResponseTopic
	if topic == "" {
		return nil
	}
	if answer.Truncated {
		return d.giveUp(ctx, http.StatusBadGateway, fmt.Appendf(nil, "the answer is over the plan's queues.messageSize of %d bytes", d.config.messageSize))
	}
	err := d.send(ctx, topic, message{body: answer.Body, headers: responseHeaders(answer.Header)})
	if errors.Is(err, errOversized) {
		return d.giveUp(ctx, http.StatusBadGateway, fmt.Appendf(nil, "the answer of %d bytes cannot go to %s: %v", len(answer.Body), topic, err))
	}
	return err
}

func (d *delivery) report(f failure) message {
	report := d.config.dialect.report(f)
	report.headers = append(report.headers, [2]string{idHeader, d.id})
	return report
}

// send tries until the broker has m, and does not call the function again meanwhile.
func (d *delivery) send(ctx context.Context, topic string, m message) error {
	m = traced(m, d.request)
	for failures := 0; ; failures++ {
		limited, cancel := context.WithTimeout(ctx, brokerTimeout)
		err := d.publish(limited, topic, m)
		if cancel(); err == nil || errors.Is(err, errOversized) || ctx.Err() != nil {
			return err
		}
		d.health.set(d.id, fault("PublishFailed", "Messages wait on the broker, since nothing can be published to %s. %s", topic, verdictOf(err).Message))
		if !lifecycle.Sleep(ctx, d.pace.backoff(failures, d.pace.longestHeld)) {
			return ctx.Err()
		}
	}
}
