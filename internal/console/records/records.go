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

// MaxLine bounds the text of one record. It fits a part of a call's body in base64, and a page of usage with the
// longest names.
const MaxLine = 4 << 20

// The kinds of record.
const (
	Usage = "usage"
	Audit = "audit"
	Call  = "call"
	Owner = "owner"
	// The last line of an export has one of these kinds. The data of end is a Source, and that of failure the reason.
	end     = "end"
	failure = "failure"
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
	// Tenants holds the UID of each tenant's namespace, by name.
	Tenants map[string]types.UID `json:"tenants"`
	// All adds what remains of deleted tenants.
	All bool `json:"all"`
}

// Plan comes before the records of an import.
type Plan struct {
	Source Source `json:"source"`
	// Moves is by tenant name. It lacks the tenants that had been deleted when the export was made.
	Moves map[string]Move `json:"moves"`
}

// Move holds the UID that a tenant's namespace had in the export, and the one that it has here.
type Move struct {
	From types.UID `json:"from"`
	To   types.UID `json:"to"`
}

// Added counts, by kind, the records that an import found missing.
type Added map[string]int
