// Package requests keeps each function's request log, and the counts and histograms of all of its calls.
//
// Each router has a [Recorder], which counts every call, keeps a bounded sample of them, and stores both about once a
// second. Failures, slow calls, refusals and ordinary calls each have their own space, in memory and in storage, so a
// flood of one kind pushes out no other. A [Store] reads in any process, and the leader's [Sweeper] deletes what is no
// longer wanted. All of it is keyed by UID, so a name that is used again inherits nothing.
package requests

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Slow is the duration from which a call counts as slow.
const Slow = time.Second

// These are the most bytes of each text that an entry keeps.
const maxMethod, maxPath, maxCause = 16, 256, 1 << 10

// Key identifies a function. Tenant is the UID of its namespace.
type Key struct{ Tenant, Function types.UID }

// Outcome says how a call has ended.
type Outcome uint8

// The outcomes.
const (
	// Served is a whole answer with a status below 500, or a call whose caller has left.
	Served Outcome = iota
	// Failed is a status from 500 up or a broken answer, whether the function or Tenon is at fault.
	Failed
	// Refused is a status below 500 that Tenon has sent in the function's place. Any caller can provoke one.
	Refused
)

// Entry is one call. It is stored as JSON, so it can only gain fields.
type Entry struct {
	// Time is when the call arrived.
	Time     time.Time     `json:"t"`
	ID       string        `json:"id"`
	Method   string        `json:"m"`
	Path     string        `json:"p"`
	Status   int           `json:"s"`
	Duration time.Duration `json:"d"`
	Cold     bool          `json:"cold,omitzero"`
	// Revision is 0 if the call ran no version.
	Revision int64   `json:"rev,omitzero"`
	Stage    string  `json:"stage,omitzero"`
	Outcome  Outcome `json:"outcome,omitzero"`
	// Component and Reason classify a failure, and Cause explains it to the function's owner.
	Component string `json:"component,omitzero"`
	Reason    string `json:"reason,omitzero"`
	Cause     string `json:"cause,omitzero"`
}

// detached returns the entry with short copies of its texts. The originals may be slices of a whole request line.
func (e *Entry) detached() Entry {
	kept := *e
	kept.Time = e.Time.UTC()
	kept.ID = strings.Clone(e.ID)
	kept.Method = shortCopy(e.Method, maxMethod)
	kept.Path = shortCopy(e.Path, maxPath)
	kept.Cause = shortCopy(e.Cause, maxCause)
	return kept
}

// shortCopy returns a copy of a text. A text that is over the limit keeps both ends, since a stack trace has its
// message first in some languages and last in others.
func shortCopy(text string, limit int) string {
	if len(text) <= limit {
		return strings.Clone(text)
	}
	return strings.ToValidUTF8(text[:limit/2]+"…"+text[len(text)-limit/2:], "")
}

// class is a kind of call that has its own space.
type class int

// The classes. Their numbers are in the subjects of stored batches.
const (
	ordinaryCalls class = iota
	slowCalls
	failedCalls
	refusedCalls
	classes
)

func (e *Entry) class() class {
	switch {
	case e.Outcome == Failed:
		return failedCalls
	case e.Outcome == Refused:
		return refusedCalls
	case e.Duration >= Slow:
		return slowCalls
	}
	return ordinaryCalls
}
