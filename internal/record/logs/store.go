package logs

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/store/stream"
)

const (
	// flushPatience is how long the last lines may take to be stored, at the end.
	flushPatience = 2 * time.Second
	// The waits between attempts, while storage is away.
	firstRetry, lastRetry = 50 * time.Millisecond, time.Second
)

// Store holds all tenants' logs. Any number of processes may read them, and one at a time writes.
type Store struct {
	settings Settings
	stream   *stream.Stream
	log      *slog.Logger
	warnings rate.Sometimes
	// retention is nil in a process that only reads.
	retention *retention

	// life ends when senders must give up.
	life    context.Context
	end     context.CancelFunc
	senders sync.WaitGroup
	// buffered is the bytes in all outboxes.
	buffered atomic.Int64

	mu sync.Mutex
	// outboxes has the tenants that have a Writer, or lines that are not yet stored.
	outboxes  map[types.UID]*outbox
	followers map[types.UID]int
	closed    bool
}

// New asks nothing of the server yet.
func New(conn *stream.Conn, settings Settings, log *slog.Logger) *Store {
	s := &Store{
		settings: settings, log: log, warnings: rate.Sometimes{Interval: time.Minute},
		stream:   conn.Stream(stream.Config{Name: "logs", MaxBytes: settings.Total, MaxAge: settings.Retention, Queue: true, Bulk: true}),
		outboxes: map[types.UID]*outbox{}, followers: map[types.UID]int{},
	}
	s.life, s.end = context.WithCancel(context.Background())
	return s
}

// Run is for the process that writes. It puts the settings in force, has the tenants with
// the most lines give way when the stream fills, and when ctx ends stores the last lines.
func (s *Store) Run(ctx context.Context) {
	if s.retention != nil {
		defer lifecycle.Start(ctx, s.retention.queue.Run)()
	}
	s.stream.Trim(ctx, shareOf, func(err error) { _ = s.unavailable(ctx, err) })
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	defer s.end()
	defer time.AfterFunc(flushPatience, s.end).Stop()
	s.senders.Wait()
}

// Forget deletes a function's lines.
func (s *Store) Forget(ctx context.Context, tenant, function types.UID) error {
	return s.unavailable(ctx, s.stream.Purge(ctx, functionFilter(tenant, function), 0))
}

// insist tries until it works, or ctx has ended.
func (s *Store) insist(ctx context.Context, try func() error) {
	for wait := firstRetry; ctx.Err() == nil && s.unavailable(ctx, try()) != nil; wait = min(2*wait, lastRetry) {
		lifecycle.Sleep(ctx, wait)
	}
}

// unavailable tells the cause of a failure to the operator, and not to the tenant.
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
