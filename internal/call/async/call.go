// Package async stores the calls that ask to be answered later, and delivers each at least once.
//
// Routers accept the calls, the leading controller delivers them, and consoles display them. All that those share is
// one stream. In it a call is one record, which is only ever changed by a compare-and-swap. A body that is too large
// for the record is stored in parts beside it.
package async

import (
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// State is where a call stands.
type State string

// The states. A call that is waiting, running or dead is "held": its request is still stored, and it counts against
// its tenant's limits.
const (
	Waiting State = "waiting"
	Running State = "running"
	Dead    State = "dead"
	// Done is for any answer that does not ask for another try, a 404 too.
	Done      State = "done"
	Discarded State = "discarded"
	// Expired is for a dead letter that nobody replayed in time.
	Expired State = "expired"
)

func (s State) pending() bool { return s == Waiting || s == Running }

func (s State) held() bool { return s.pending() || s == Dead }

// Call is one version of a call's record.
type Call struct {
	record
	// stored is the subject of this version, and sequence its position in the stream. Both are zero before the first
	// save.
	stored   entry
	sequence uint64
}

// restartRetention makes the next save count as a change of state, from which the retention time runs again.
func (c *Call) restartRetention() { c.stored.state = "" }

// record is the stored form of a call. It is JSON that other releases and exports read, so it and the types in it can
// only gain fields, and those keep their names.
type record struct {
	ID       string
	Tenant   types.UID
	Function string
	State    State
	Method   string
	Source   source `json:",omitempty"`
	// Alias or Version is what is called in place of production. An alias is looked up for each try.
	Alias, Version string `json:",omitempty"`
	// Path is for lists, and may be cut short.
	Path string

	Accepted time.Time
	Due      time.Time `json:",omitzero"`
	Ended    time.Time `json:",omitzero"`
	// Tries counts the deliveries that may have reached the function. Failures counts those since the last replay that
	// failed by the function's own fault.
	Tries, Failures, Replays int `json:",omitempty"`
	// MostTries is the limit on tries that the caller has asked for, or 0.
	MostTries int `json:",omitempty"`

	// Secret lets whoever made the call on a public route read it without a credential.
	Secret string `json:",omitempty"`
	// Fingerprint distinguishes a repeat from a different request with the same Idempotency-Key.
	Fingerprint []byte `json:",omitempty"`

	// Request is nil unless the call is held.
	Request *request `json:",omitempty"`
	Result  *result  `json:",omitempty"`
	// Error says why the last try failed. Detail is the part that only the tenant may see.
	Error, Detail string `json:",omitempty"`
}

// request is a call as the router had it, just before it would have been run.
type request struct {
	URI, Host, From latin1
	Header          headerList
	// Covered and Added are the results of routing: how many leading bytes of the path the function does not see, and
	// the headers that Tenon adds.
	Covered int
	Added   headerList `json:",omitempty"`
	Body    body
}

type result struct {
	Status    int
	Header    headerList
	Body      body
	Truncated bool `json:",omitempty"`
}

// largeBody returns the body that is stored in parts, or nil. A call has at most one such body, because the answer of a
// failed try is cut to fit the record.
func (r *record) largeBody() *body {
	switch {
	case r.Request != nil && r.Request.Body.Key != "":
		return &r.Request.Body
	case r.Result != nil && r.Result.Body.Key != "":
		return &r.Result.Body
	}
	return nil
}

// end moves the call to a final state. It drops the request, whose headers may hold the caller's credentials for the
// function.
func (r *record) end(state State) {
	r.State = state
	r.Ended = time.Now().UTC()
	r.Due = time.Time{}
	r.Request = nil
}

// latin1 is text that need not be UTF-8. JSON would replace its invalid bytes, so each byte is stored as one rune.
type latin1 string

func (o latin1) MarshalText() ([]byte, error) {
	runes := make([]rune, len(o))
	for i := range runes {
		runes[i] = rune(o[i])
	}
	return []byte(string(runes)), nil
}

func (o *latin1) UnmarshalText(text []byte) error {
	raw := make([]byte, 0, len(text))
	for _, r := range string(text) {
		raw = append(raw, byte(r))
	}
	*o = latin1(raw)
	return nil
}

// headerList holds headers as pairs of a name and a value.
type headerList [][2]latin1

func headerListOf(header http.Header) (all headerList) {
	for name, values := range header {
		for _, value := range values {
			all = append(all, [2]latin1{latin1(name), latin1(value)})
		}
	}
	return all
}

func headerListFrom(pairs [][2]string) (all headerList) {
	for _, pair := range pairs {
		all = append(all, [2]latin1{latin1(pair[0]), latin1(pair[1])})
	}
	return all
}

func (f headerList) header() http.Header {
	header := http.Header{}
	for _, field := range f {
		header[string(field[0])] = append(header[string(field[0])], string(field[1]))
	}
	return header
}

// size returns the bytes that the headers take in HTTP/1.
func (f headerList) size() (size int) {
	for _, field := range f {
		size += len(field[0]) + len(field[1]) + len(": \r\n")
	}
	return size
}
