package logs

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/store/stream"
)

const (
	// flushTimeout is how long Run waits at shutdown for the last lines to be stored.
	flushTimeout = 2 * time.Second
	// The bounds of the backoff between attempts while storage is down.
	firstRetry, lastRetry = 50 * time.Millisecond, time.Second
)

// Store holds all tenants' logs. Any number of processes may read them, and one at a time writes.
type Store struct {
	*Buffer
	settings Settings
	stream   *stream.Stream
	log      *slog.Logger
	warnings rate.Sometimes
	// retention is nil in a process that only reads.
	retention *retention

	// followersMu guards followers.
	followersMu sync.Mutex
	followers   map[types.UID]int
}

// New returns a store without contacting the server.
func New(conn *stream.Conn, settings Settings, log *slog.Logger) *Store {
	s := &Store{
		settings: settings, log: log, warnings: rate.Sometimes{Interval: time.Minute},
		stream: conn.Stream(stream.Config{
			Name:     "logs",
			MaxBytes: settings.Total,
			MaxAge:   settings.Retention,
			Queue:    true,
			Bulk:     true,
		}),
		followers: map[types.UID]int{},
	}
	s.Buffer = NewBuffer(s.senderFor)
	return s
}

// Run is for the process that writes. It applies the settings to the stream, and evicts the oldest lines of the
// largest tenants when the stream fills. When ctx ends, it stores the lines that are still buffered.
func (s *Store) Run(ctx context.Context) {
	if s.retention != nil {
		defer lifecycle.Start(ctx, s.retention.queue.Run)()
	}
	s.stream.Trim(ctx, shareOf, func(err error) { _ = s.unavailable(ctx, err) })
	s.Close(flushTimeout)
}

// Forget deletes a function's lines.
func (s *Store) Forget(ctx context.Context, tenant, function types.UID) error {
	return s.unavailable(ctx, s.stream.Purge(ctx, functionFilter(tenant, function), 0))
}

// retry calls try, with backoff, until it succeeds or ctx ends.
func (s *Store) retry(ctx context.Context, try func() error) {
	for wait := firstRetry; ctx.Err() == nil && s.unavailable(ctx, try()) != nil; wait = min(2*wait, lastRetry) {
		lifecycle.Sleep(ctx, wait)
	}
}

// unavailable logs the cause of a failure for the operator, and returns ErrUnavailable, which hides the
// cause from the tenant. It returns nil for nil, and the error of ctx once ctx has ended.
func (s *Store) unavailable(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	s.warnings.Do(func() { s.log.Warn("the storage of logs is away", "error", err) })
	return ErrUnavailable
}
