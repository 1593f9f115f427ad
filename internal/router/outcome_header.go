package router

import (
	"net/http"
	"time"

	"github.com/tenon-faas/tenon/internal/call/invoke"
)

// outcomeWriter adds [invoke.OutcomeHeader] to the answer of a stored or tracked call. It sets the header last, so a
// function cannot forge it. It goes by the call's own status, because refuse sends Tenon's parts every 5xx as 502.
type outcomeWriter struct {
	http.ResponseWriter
	call *call
	// announce is set if the caller wants the status 102 once the function has been sent the call.
	announce bool
}

func (w *outcomeWriter) WriteHeader(status int) {
	w.Header().Set(invoke.OutcomeHeader, w.call.deliveryOutcome())
	w.ResponseWriter.WriteHeader(status)
}

// Unwrap is for [http.ResponseController].
func (w *outcomeWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// deliveryOutcome says whether the answer is the function's own, a refusal by Tenon, or a failure of the function.
func (c *call) deliveryOutcome() string {
	if !c.answeredAt.IsZero() && c.failure == nil {
		return invoke.Answered
	}
	switch c.status {
	case http.StatusForbidden, http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusServiceUnavailable,
		statusCallerGone:
		return invoke.Unsent
	}
	return invoke.Failed
}

// announceSent sends the status 102 to a caller that tracks the call, unless stop is called within
// [invoke.SentAfter]. An instance that refuses a call does so at once, so one that is silent for longer has taken it.
// Nothing else may use the response until stop has returned.
func (c *call) announceSent() (stop func()) {
	w, ok := c.w.(*outcomeWriter)
	if !ok || !w.announce {
		return func() {}
	}
	written := make(chan struct{})
	timer := time.AfterFunc(invoke.SentAfter, func() {
		defer close(written)
		w.ResponseWriter.WriteHeader(http.StatusProcessing)
	})
	return func() {
		if !timer.Stop() {
			<-written
		}
	}
}
