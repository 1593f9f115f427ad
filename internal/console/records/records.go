// Package records carries what the streams hold of tenants from one installation to another: usage, the audit
// trail, stored calls, and the history of owners. The server's side runs beside storage; `tenon export` and
// `tenon import` are its clients.
//
// Records travel as JSON, one on each line. Each kind's package decides what its records hold, and adds only
// those that are missing, so an import can be repeated.
package records

import (
	"encoding/json"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Path starts the routes.
const Path = "/v1/records/"

// MaxLine has room for a part of a body in base64, and for a page of usage with the longest names.
const MaxLine = 4 << 20

// The kinds of record.
const (
	Usage = "usage"
	Audit = "audit"
	Call  = "call"
	Owner = "owner"
	// end closes an export. Its data is a Source, or for a failure the reason.
	end, failure = "end", "failure"
)

// Line is one record.
type Line struct {
	Kind   string          `json:"kind"`
	Tenant string          `json:"tenant,omitempty"`
	Data   json.RawMessage `json:"data"`
}

// Source says where and when an export was made.
type Source struct {
	// Streams is an id that the streams keep for as long as they exist.
	Streams string    `json:"streams"`
	Began   time.Time `json:"began"`
}

// Selection is what to export.
type Selection struct {
	// Tenants holds the UID of each one's namespace.
	Tenants map[string]types.UID `json:"tenants"`
	// All adds what remains of deleted tenants.
	All bool `json:"all"`
}

// Plan comes before the records of an import.
type Plan struct {
	Source Source `json:"source"`
	// Moves lacks the tenants that had been deleted when the export was made.
	Moves map[string]Move `json:"moves"`
}

// Move holds the UID that a tenant's namespace had in the export, and the one that it has here.
type Move struct {
	From types.UID `json:"from"`
	To   types.UID `json:"to"`
}

// Added counts, by kind, the records that an import found missing.
type Added map[string]int
