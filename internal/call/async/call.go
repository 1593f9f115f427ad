// Package async stores the calls that ask to be answered later, and delivers them.
//
// Routers accept them, the leading controller delivers them, and consoles show them. All that
// they share is one stream, in which a call is one record that is only ever changed by a
// compare-and-swap. A body that is too large for the record is in parts beside it.
package async

import (
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// State is where a call stands.
type State string

// The states. A call that is waiting, running or dead is held: it has its request, and counts against its tenant's limits.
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
	// stored says where that version is. It is zero before the first.
	stored   entry
	sequence uint64
}

// renew has the next version start its time in the state afresh.
func (c *Call) renew() { c.stored.state = "" }

// record is what is stored. It can only gain fields.
type record struct {
	ID       string
	Tenant   types.UID
	Function string
	State    State
	Method   string
	Source   source `json:",omitempty"`
	// Path is for lists, and may be cut short.
	Path string

	Accepted time.Time
	Due      time.Time `json:",omitzero"`
	Ended    time.Time `json:",omitzero"`
	// Tries counts the deliveries that may have reached the function, and Failures those since the last replay that were its own fault.
	Tries, Failures, Replays int `json:",omitempty"`
	// MostTries is what the caller has asked for, or 0.
	MostTries int `json:",omitempty"`

	// Secret opens the call to whoever made it on a public route.
	Secret string `json:",omitempty"`
	// Fingerprint tells a repeat from another request with the same Idempotency-Key.
	Fingerprint []byte `json:",omitempty"`

	// Request is nil unless the call is held.
	Request *request `json:",omitempty"`
	Result  *result  `json:",omitempty"`
	// Error says why the last try failed. Detail is the part that only the tenant may see.
	Error, Detail string `json:",omitempty"`
}

// request is a call as the router had it, just before it would have been run.
type request struct {
	URI, Host, From octets
	Header          fields
	// Covered and Added are what routing found: how much of the path the function does not see, and Tenon's own headers.
	Covered int
	Added   fields `json:",omitempty"`
	Body    body
}

type result struct {
	Status    int
	Header    fields
	Body      body
	Truncated bool `json:",omitempty"`
}

// parts returns the key of the call's parts, or "". It has one set at most, since the answer of a failed try is cut to fit the record.
func (r *record) parts() (key string, size int64) {
	switch {
	case r.Request != nil && r.Request.Body.Key != "":
		return r.Request.Body.Key, r.Request.Body.Size
	case r.Result != nil && r.Result.Body.Key != "":
		return r.Result.Body.Key, r.Result.Body.Size
	}
	return "", 0
}

// end leaves nothing of the request, whose headers may hold the caller's credentials for the function.
func (r *record) end(state State) {
	r.State, r.Ended, r.Due, r.Request = state, time.Now().UTC(), time.Time{}, nil
}

// octets is text that need not be UTF-8, which JSON would otherwise mend. It is stored as Latin-1.
type octets string

func (o octets) MarshalText() ([]byte, error) {
	runes := make([]rune, len(o))
	for i := range runes {
		runes[i] = rune(o[i])
	}
	return []byte(string(runes)), nil
}

func (o *octets) UnmarshalText(text []byte) error {
	raw := make([]byte, 0, len(text))
	for _, r := range string(text) {
		raw = append(raw, byte(r))
	}
	*o = octets(raw)
	return nil
}

// fields are headers, as names and values.
type fields [][2]octets

func fieldsOf(header http.Header) (all fields) {
	for name, values := range header {
		for _, value := range values {
			all = append(all, [2]octets{octets(name), octets(value)})
		}
	}
	return all
}

func fieldsFrom(pairs [][2]string) (all fields) {
	for _, pair := range pairs {
		all = append(all, [2]octets{octets(pair[0]), octets(pair[1])})
	}
	return all
}

func (f fields) header() http.Header {
	header := http.Header{}
	for _, field := range f {
		header[string(field[0])] = append(header[string(field[0])], string(field[1]))
	}
	return header
}

// size is that on the wire.
func (f fields) size() (size int) {
	for _, field := range f {
		size += len(field[0]) + len(field[1]) + len(": \r\n")
	}
	return size
}
