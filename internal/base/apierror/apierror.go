// Package apierror is the error that a tenant's request ends in: a status, and a
// message that says what is wrong and how to fix it.
package apierror

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"time"
)

// Error is safe to show to whoever sent the request.
type Error struct {
	Status  int    `json:"-"`
	Message string `json:"error" doc:"What is wrong, and how to fix it"`
	// File, Line and Log are set, where they are known, for code that does not build or load.
	File string `json:"file,omitempty" doc:"The file of the code that is at fault"`
	Line int    `json:"line,omitempty"`
	Log  string `json:"log,omitempty" doc:"What the build or the load has printed"`
	// Component, Reason and RequestID are set for a call of a function that has failed. They have Fission's names.
	Component string `json:"component,omitempty" doc:"What has failed a call: router, executor, function or timeout"`
	Reason    string `json:"reason,omitempty" doc:"The kind of failure, such as function_timeout"`
	RequestID string `json:"requestId,omitempty" doc:"The call's X-Fission-Request-ID"`
	// RetryAfter is 0 where trying again would not help.
	RetryAfter time.Duration `json:"-"`
	// Cause is for the operator's log.
	Cause error `json:"-"`
}

func (e *Error) Error() string { return e.Message }

func (e *Error) Unwrap() error { return e.Cause }

// New returns an error with any status.
func New(status int, format string, args ...any) *Error {
	return &Error{Status: status, Message: fmt.Sprintf(format, args...)}
}

// Invalid returns a 400, for a field that is missing or wrong.
func Invalid(format string, args ...any) error { return New(http.StatusBadRequest, format, args...) }

// Conflict returns a 409, for a name or route that is in use.
func Conflict(format string, args ...any) error { return New(http.StatusConflict, format, args...) }

// Forbidden returns a 403, for what the tenant may not do or has used up.
func Forbidden(format string, args ...any) error { return New(http.StatusForbidden, format, args...) }

// NotFound returns a 404. Its message depends only on the request, so it reveals nothing of other tenants.
func NotFound(kind, name string) error {
	return New(http.StatusNotFound, "there is no %s %.80q; list them to see their names", kind, name)
}

// Unavailable returns a 503, for something that Tenon needs and that does not answer.
func Unavailable(what string, cause error) error {
	return &Error{
		Status: http.StatusServiceUnavailable, RetryAfter: time.Second, Cause: cause,
		Message: what + " does not answer; try again in a moment",
	}
}

// TooManyRequests returns a 429, which asks for the request to be sent again after the given time.
func TooManyRequests(after time.Duration, format string, args ...any) error {
	e := New(http.StatusTooManyRequests, format, args...)
	e.RetryAfter = after
	return e
}

// HasStatus reports whether err is, or wraps, an Error with the status.
func HasStatus(err error, status int) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Status == status
}

// Write sends e as the response, in JSON.
func (e *Error) Write(w http.ResponseWriter) {
	body, _ := json.Marshal(e)
	header := w.Header()
	if e.RetryAfter > 0 {
		header.Set("Retry-After", strconv.Itoa(int(math.Ceil(e.RetryAfter.Seconds()))))
	}
	if e.Status == http.StatusUnauthorized {
		header.Set("Www-Authenticate", "Bearer")
	}
	header.Set("Content-Type", "application/json")
	header.Set("Content-Length", strconv.Itoa(len(body)+1))
	header.Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(e.Status)
	_, _ = w.Write(append(body, '\n'))
}
