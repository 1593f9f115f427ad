package logs

import (
	"errors"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// The streams that a line can belong to.
const (
	Stdout = "stdout"
	Stderr = "stderr"
	// System marks lines that Tenon itself adds to a log.
	System = "system"
)

// A Query's Limit is DefaultLimit if it is 0, and never more than MaxLimit.
const (
	DefaultLimit = 1000
	MaxLimit     = 10_000
)

// The errors that readers get. Their text is safe to show to a tenant.
var (
	ErrUnavailable      = errors.New("logs cannot be read just now, since their storage is away; try again")
	ErrBadCursor        = errors.New("that is not the cursor of a line; take one from an earlier answer")
	ErrTooManyFollowers = errors.New("too many of the tenant's logs are being followed; close one")
)

// Line is one line of a function's log.
type Line struct {
	// Cursor is the line's position in the log, for Query.After.
	Cursor   string    `json:"cursor"`
	Time     time.Time `json:"time"`
	Stream   string    `json:"stream"`
	Instance string    `json:"instance"`
	Text     string    `json:"text"`
	// RequestID is that of the call that printed the line. It is blank for a line of no call.
	RequestID string `json:"request_id,omitempty"`
}

// clone returns a line that does not keep the whole of its message in memory.
func (l Line) clone() Line {
	l.Stream = strings.Clone(l.Stream)
	l.Text = strings.Clone(l.Text)
	l.RequestID = strings.Clone(l.RequestID)
	return l
}

// Query selects lines of one function.
type Query struct {
	// Tenant is the UID of the namespace.
	Tenant, Function types.UID
	// After, if set, asks for the lines that follow the one with this cursor, and not for the newest.
	After string
	// Since, if set, leaves out older lines.
	Since time.Time
	// RequestID, if set, leaves out the lines of all but that call.
	RequestID string
	Limit     int
}
