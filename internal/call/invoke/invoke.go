// Package invoke is how Tenon's own parts call a tenant's function: through a
// router, in this process or another, and with the tenant's rights.
package invoke

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"time"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
)

// RefusedHeader marks an answer as Tenon's, and not the function's. Its body is a [apierror.Error].
const RefusedHeader = "X-Tenon-Refused"

// ReachedHeader is added to a refusal of a call that had been sent to its function.
const ReachedHeader = "X-Tenon-Reached"

// maxRefusal is read of one, however little a caller wants of an answer.
const maxRefusal = 256 << 10

// ColdHeader is added to the answer for a Target that asks for it.
const ColdHeader = "X-Tenon-Cold"

// Target says whom a request is for. It crosses between releases, so it can only gain fields.
type Target struct {
	Tenant string
	// Function is blank to find it by the request's path, among the tenant's routes.
	Function string `json:",omitempty"`
	// Timer names the TimeTrigger that calls.
	Timer string `json:",omitempty"`
	// Headers are added as Tenon's own, so they may start with X-Fission-.
	Headers [][2]string `json:",omitempty"`
	// TellCold asks whether the call had to wait for a new instance.
	TellCold bool `json:",omitempty"`
	// Repeatable is set by a caller that sends a call again when it is refused. Such calls
	// share connections, and one whose connection dies may reach its function twice.
	Repeatable bool `json:"-"`
	// From is the caller's address, where the request has come through another role.
	From string `json:",omitempty"`
	// MayPostpone lets the request ask, with Prefer: respond-async, to be stored and run later.
	MayPostpone bool `json:",omitempty"`
	// Track asks for an OutcomeHeader, and for the status 102 once the function has had the call for SentAfter.
	Track bool `json:",omitempty"`
	// sent is called for that status.
	sent func()
	// Stored is set, in place of Tenant and Function, for the delivery of such a call.
	Stored *Stored `json:",omitempty"`
}

// Router makes the calls. The request holds no credential.
type Router interface {
	ServeCall(w http.ResponseWriter, r *http.Request, target Target)
}

// Refuse answers in place of a function.
func Refuse(w http.ResponseWriter, e *apierror.Error) {
	w.Header().Set(RefusedHeader, "true")
	e.Write(w)
}

// Answer is a function's, read to its end.
type Answer struct {
	Status int
	Header http.Header
	Body   []byte
	// Truncated is set if the body was longer.
	Truncated bool
	// Reached is set, beside an error too, if the function is known to have been sent the call.
	Reached bool
	// Outcome is set, beside an error too, if a router has taken a stored or tracked call. It says whose doing a
	// refusal is, which Reached does not: a function that fails to load has Failed, and was not reached.
	Outcome string
}

// Call keeps up to limit bytes of the answer, and all of a refusal. Its error is that refusal.
//
// A router in this process stays with a call for as long as the function does. A Repeatable
// one is left to it once the request's context ends, and the error is then the context's.
func Call(router Router, r *http.Request, target Target, limit int) (Answer, error) {
	if !target.Repeatable {
		return CallFor(nil, router, r, target, limit)
	}
	var (
		answer Answer
		err    error
		done   = make(chan struct{})
	)
	go func() {
		defer close(done)
		answer, err = CallFor(nil, router, r, target, limit)
	}()
	if ended := lifecycle.Await(r.Context(), done); ended != nil {
		return Answer{}, ended
	}
	return answer, err
}

// CallFor is Call in a handler: r reads the body of the request that source answers. It always waits for the router.
func CallFor(source http.ResponseWriter, router Router, r *http.Request, target Target, limit int) (answer Answer, err error) {
	rec := &recorder{header: http.Header{}, limit: limit, source: source, sent: target.sent}
	defer func() {
		if cause := recover(); cause == http.ErrAbortHandler { //nolint:errorlint // how a proxy says that a body broke off
			answer.Reached, answer.Outcome = true, rec.outcome
			err = apierror.New(http.StatusBadGateway, "the function broke off its answer, or ran past its timeout; see its logs")
		} else if cause != nil {
			panic(cause)
		}
	}()
	if r.Context().Value(http.ServerContextKey) == nil { // without which a proxy takes a body that broke off for a whole one
		r = r.WithContext(context.WithValue(r.Context(), http.ServerContextKey, &http.Server{}))
	}
	router.ServeCall(rec, r, target)
	answer = Answer{Status: cmp.Or(rec.status, http.StatusOK), Header: rec.header, Body: rec.body.Bytes(), Truncated: rec.truncated, Reached: true, Outcome: rec.outcome}
	refused := &apierror.Error{Status: answer.Status}
	if rec.header.Get(RefusedHeader) == "" || answer.Status < http.StatusBadRequest || json.Unmarshal(answer.Body, refused) != nil {
		return answer, nil
	}
	if seconds, _ := strconv.Atoi(rec.header.Get("Retry-After")); seconds > 0 {
		refused.RetryAfter = time.Duration(seconds) * time.Second
	}
	return Answer{Reached: rec.header.Get(ReachedHeader) != "", Outcome: rec.outcome}, refused
}

type recorder struct {
	header    http.Header
	status    int
	body      bytes.Buffer
	limit     int
	truncated bool
	outcome   string
	source    http.ResponseWriter
	sent      func()
}

func (r *recorder) Header() http.Header { return r.header }

func (r *recorder) WriteHeader(status int) {
	if status == http.StatusProcessing && r.sent != nil {
		r.sent()
	}
	if r.status == 0 && status >= http.StatusOK {
		if r.status, r.outcome = status, r.header.Get(OutcomeHeader); r.header.Get(RefusedHeader) != "" {
			r.limit = max(r.limit, maxRefusal)
		}
	}
}

func (r *recorder) Write(p []byte) (int, error) {
	room := r.limit - r.body.Len()
	r.truncated = r.truncated || len(p) > room
	r.body.Write(p[:min(len(p), room)])
	return len(p), nil
}

// SetReadDeadline lets the router end a read of the request's body.
func (r *recorder) SetReadDeadline(deadline time.Time) error {
	if r.source == nil {
		return http.ErrNotSupported
	}
	return http.NewResponseController(r.source).SetReadDeadline(deadline)
}
