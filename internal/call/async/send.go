package async

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"sync/atomic"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/call/invoke"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// verdict is the result of one delivery.
type verdict int

const (
	// answered means that the function gave a whole answer.
	answered verdict = iota
	// failed means that the function gave none, by its own fault.
	failed
	// unsent means that Tenon did not let the function see the call.
	unsent
	// interrupted means that a part of Tenon stopped, perhaps while the function ran.
	interrupted
)

type delivery struct {
	verdict verdict
	// Answer is set if the verdict is answered. Otherwise why says what happened.
	invoke.Answer
	why string
}

// send makes one delivery, and keeps up to limit bytes of the answer.
func (c *Deliverer) send(ctx context.Context, t tenant.Tenant, call *Call, limit int64) delivery {
	stored := call.Request
	address, err := url.ParseRequestURI(string(stored.URI))
	if err != nil {
		return delivery{verdict: failed, why: "the call's URL cannot be sent on; make the call again with a valid one"}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	body := c.opts.Store.readBody(ctx, call, stored.Body)
	if err := body.fill(); errors.Is(err, errPartGone) {
		return delivery{verdict: failed, why: errPartGone.Error()}
	} else if err != nil {
		return delivery{verdict: unsent, why: err.Error()}
	}
	request := &http.Request{
		Method: call.Method, URL: address, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Host: string(stored.Host), RemoteAddr: string(stored.From),
		Header: stored.Header.header(), Body: http.NoBody, ContentLength: stored.Body.Size,
	}
	if request.ContentLength > 0 {
		request.Body = io.NopCloser(body)
	}

	var connected atomic.Bool
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}
	request = request.WithContext(httptrace.WithClientTrace(ctx, trace))
	answer, err := invoke.Call(c.opts.Router, request, call.target(t), int(limit))
	switch {
	case answer.Outcome == invoke.Answered && err == nil:
		answer.Header.Del(invoke.OutcomeHeader)
		return delivery{verdict: answered, Answer: answer}
	case ctx.Err() != nil:
		return delivery{verdict: interrupted, why: "Tenon stopped during the try"}
	case errors.Is(body.err(), errPartGone):
		return delivery{verdict: failed, why: errPartGone.Error()}
	case body.err() != nil:
		return delivery{verdict: interrupted, why: body.err().Error()}
	case answer.Outcome == invoke.Unsent:
		return delivery{verdict: unsent, why: messageOf(err)}
	case answer.Outcome != "":
		return delivery{verdict: failed, why: messageOf(err)}
	case connected.Load() && apierror.HasStatus(err, http.StatusBadGateway):
		return delivery{verdict: interrupted, why: "the router went away during the try"}
	}
	return delivery{verdict: unsent, why: "no router took the call"}
}

// target returns the target for the call's current try.
func (c *Call) target(t tenant.Tenant) invoke.Target {
	stored := &invoke.Stored{
		Tenant:    t.Name,
		TenantUID: string(t.UID),
		Function:  c.Function,
		Alias:     c.Alias,
		Version:   c.Version,
		Covered:   c.Request.Covered,
		Anonymous: c.Source == fromPublic && c.Replays == 0,
	}
	headers := headerList{{IDHeader, latin1(c.ID)}, {TryHeader, latin1(strconv.Itoa(c.Tries))}}
	for _, header := range append(headers, c.Request.Added...) {
		stored.Headers = append(stored.Headers, [2][]byte{[]byte(header[0]), []byte(header[1])})
	}
	return invoke.Target{Stored: stored, Repeatable: true}
}

// messageOf returns the text of a refusal. err is nil if the refusal was too long to be read.
func messageOf(err error) string {
	if err == nil {
		return "the function gave no answer; see its logs"
	}
	return err.Error()
}
