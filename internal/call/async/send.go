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

// verdict is what a delivery came to.
type verdict int

const (
	// answered: the function gave a whole answer.
	answered verdict = iota
	// failed: it gave none, by its own fault.
	failed
	// unsent: Tenon has not let it see the call.
	unsent
	// interrupted: a part of Tenon went away, perhaps while the function ran.
	interrupted
)

type delivery struct {
	verdict verdict
	// Answer is the function's, or else why says what happened.
	invoke.Answer
	why string
}

// send makes one delivery, and keeps up to limit bytes of the answer.
func (c *Courier) send(ctx context.Context, t tenant.Tenant, call *Call, limit int64) delivery {
	stored := call.Request
	address, err := url.ParseRequestURI(string(stored.URI))
	if err != nil {
		return delivery{verdict: failed, why: "the call's URL cannot be sent on; make the call again with a valid one"}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	body := c.Store.readBody(ctx, call, stored.Body)
	if err := body.fill(); errors.Is(err, errPartGone) {
		return delivery{verdict: failed, why: errPartGone.Error()}
	} else if err != nil {
		return delivery{verdict: unsent, why: err.Error()}
	}
	request := &http.Request{
		Method: call.Method, URL: address, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Host: string(stored.Host), RemoteAddr: string(stored.From),
		Header: stored.Header.header(), Body: http.NoBody, ContentLength: stored.Body.Size,
	}
	if request.ContentLength > 0 {
		request.Body = io.NopCloser(body)
	}
	target := &invoke.Stored{Tenant: t.Name, TenantUID: string(t.UID), Function: call.Function, Covered: stored.Covered}
	target.Anonymous = call.Source == fromPublic && call.Replays == 0
	for _, field := range append(fields{{IDHeader, octets(call.ID)}, {TryHeader, octets(strconv.Itoa(call.Tries))}}, stored.Added...) {
		target.Headers = append(target.Headers, [2][]byte{[]byte(field[0]), []byte(field[1])})
	}

	var connected atomic.Bool
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	answer, err := invoke.Call(c.Router, request.WithContext(traced), invoke.Target{Stored: target, Repeatable: true}, int(limit))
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
	case connected.Load() && apierror.Has(err, http.StatusBadGateway):
		return delivery{verdict: interrupted, why: "the router went away during the try"}
	}
	return delivery{verdict: unsent, why: "no router took the call"}
}

// messageOf gets nil for a refusal that was too long to be read.
func messageOf(err error) string {
	if err == nil {
		return "the function gave no answer; see its logs"
	}
	return err.Error()
}
