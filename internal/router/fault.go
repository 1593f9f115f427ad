package router

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/tenon-faas/tenon/internal/base/apierror"
)

// componentHeader names what has failed. Only the router sets it.
const componentHeader = "X-Fission-Component"

// fault classifies why Tenon has answered in a function's place.
type fault struct{ component, reason string }

// The faults, which have Fission's names except for callerError.
var (
	// callerError is any refusal that is not about capacity, such as a 401 or a 413.
	callerError         = fault{"router", "refused"}
	callerGone          = fault{"router", "client_disconnect"}
	overPlan            = fault{"router", "capacity_exceeded"}
	routerUnavailable   = fault{"router", "executor_unavailable"}
	noCapacity          = fault{"executor", "capacity_exceeded"}
	executorUnavailable = fault{"executor", "executor_unavailable"}
	loadFailed          = fault{"executor", "specialization_failed"}
	functionError       = fault{"function", "function_error"}
	functionTimeout     = fault{"timeout", "function_timeout"}
)

// faultOf returns the fault of a refusal that has only its status to go by.
func faultOf(status int) fault {
	switch {
	case status == http.StatusTooManyRequests:
		return overPlan
	case status >= http.StatusInternalServerError:
		return routerUnavailable
	}
	return callerError
}

// failureBody is the JSON in which a public caller is told of a failure. Fission's CLI prints Detail.
type failureBody struct {
	apierror.Error
	Detail string `json:"message,omitempty"`
}

func (b *failureBody) encode() []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // people read it in a terminal, and nosniff keeps it from being taken for a page
	_ = encoder.Encode(b)        // plain data
	return text.Bytes()
}

// prefersText reports whether a request accepts a page or plain text, and does not ask for JSON.
func prefersText(header http.Header) bool {
	accept := strings.ToLower(strings.Join(header["Accept"], ","))
	return strings.Contains(accept, "text/") && !strings.Contains(accept, "json")
}
