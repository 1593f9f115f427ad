package app

import (
	"github.com/tenon-faas/tenon/internal/call/async"
	"github.com/tenon-faas/tenon/internal/record/audit"
	"github.com/tenon-faas/tenon/internal/record/logs"
	"github.com/tenon-faas/tenon/internal/record/usage"
	"github.com/tenon-faas/tenon/internal/store/stream"
)

// Records are the stores in JetStream that both the controllers and the console use.
type Records struct {
	Streams *stream.Conn
	Logs    *logs.Store
	Usage   *usage.Reader
	Audit   *audit.Trail
	// Calls holds stored calls and dead letters.
	Calls *async.Store
}

// NewRecords returns the stores on a connection to JetStream, which stays the caller's to close.
func NewRecords(p Process, streams *stream.Conn, settings logs.Settings) *Records {
	return &Records{
		Streams: streams,
		Logs:    logs.New(streams, settings, p.Log),
		Usage:   usage.NewReader(streams),
		Audit:   audit.New(streams, p.Metrics, p.Log),
		Calls:   async.NewStore(streams, p.Plans, p.Metrics, p.Log),
	}
}

// Close closes the audit trail. It must be called before the connection is closed.
func (r *Records) Close() error { return r.Audit.Close() }
