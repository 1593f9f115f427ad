package stream

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"golang.org/x/time/rate"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
)

const (
	// restartPause is the wait between attempts to start the server on a disk that has failed a write.
	restartPause = 500 * time.Millisecond
	// stuckTimeout is how long the server may take to stop, or to answer a probe, before it counts as stuck.
	stuckTimeout = time.Minute
	// replaceTimeout is stuckTimeout for a server that can be replaced, where a false alarm costs less.
	replaceTimeout = 20 * time.Second
	// probesPerTimeout is how often the server is probed within its timeout.
	probesPerTimeout = 4
)

// ErrStuck describes the state that [Server.Stuck] signals.
var ErrStuck = errors.New("JetStream is stuck, and only a restart of this process frees it; " +
	"what it has stored is safe")

var errStopped = errors.New("JetStream has stopped, and starts again as soon as its disk takes writes")

// Stuck returns a channel that is closed once a server that cannot be replaced is deadlocked.
func (s *Server) Stuck() <-chan struct{} { return s.stuck }

// Ready returns why the server takes no ordinary writes, or nil.
func (s *Server) Ready() error {
	select {
	case <-s.stuck:
		return ErrStuck
	default:
	}
	if s.running.Load() == nil {
		return errStopped
	}
	return s.checkDisk(ordinary)
}

// supervise restarts NATS after a failed write, and replaces it when it is stuck, until ctx ends.
func (s *Server) supervise(ctx context.Context) {
	defer s.halt(ctx)
	probes := time.NewTicker(s.timeout / probesPerTimeout)
	defer probes.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.failed:
			s.halt(ctx)
		case <-probes.C:
			nats := s.running.Load()
			// The probe needs every stream's lock. Only that it returns matters.
			probe := func() { _, _ = nats.Jsz(&server.JSzOptions{Accounts: true, Streams: true}) }
			if nats == nil || s.runWithTimeout(ctx, probe) {
				continue
			}
			if s.fence == nil {
				return // ctx has ended
			}
			s.abandon(s.running.Swap(nil))
			go shutDown(nats) // it never finishes, but frees most of its memory
		}
		if s.restart(ctx) {
			s.log.Info("JetStream is back")
		}
	}
}

func (s *Server) halt(ctx context.Context) {
	nats := s.running.Swap(nil)
	stopped := s.runWithTimeout(ctx, func() { shutDown(nats) })
	if !stopped && s.fence != nil {
		s.abandon(nats)
	}
}

// abandon cuts a server that is stuck off from its clients and its files.
func (s *Server) abandon(nats *server.Server) {
	s.log.Error("JetStream is stuck, and is being replaced; what it has stored is safe")
	if logger, ok := nats.Logger().(*serverLog); ok {
		logger.muted.Store(true)
	}
	s.fence.cutOff()
}

// runWithTimeout runs a function that needs the streams' locks, and reports whether it has returned. After the server's
// timeout, a server that can be replaced gives up. Any other reports that it is stuck, and keeps waiting until ctx
// ends.
func (s *Server) runWithTimeout(ctx context.Context, do func()) bool {
	done := make(chan struct{})
	go func() {
		defer close(done)
		do()
	}()
	// ctx counts only after the first timeout, so that a shutdown waits for a server that is not stuck.
	var giveUp <-chan struct{}
	for {
		select {
		case <-done:
			return true
		case <-giveUp:
			return false
		case <-time.After(s.timeout):
			if s.fence != nil {
				return false
			}
			s.log.Error(ErrStuck.Error())
			s.markStuck()
			giveUp = ctx.Done()
		}
	}
}

// restart tries to start the server until that succeeds. It reports false if ctx has ended first.
func (s *Server) restart(ctx context.Context) bool {
	warnings := rate.Sometimes{Interval: time.Minute}
	for lifecycle.Sleep(ctx, restartPause) {
		select {
		case <-s.failed: // drop a failure that the previous server reported as it stopped
		default:
		}
		err := s.launch()
		if err == nil {
			return true
		}
		warnings.Do(func() {
			s.log.Warn("JetStream is stopped until its disk takes writes; make room there", "error", err)
		})
	}
	return false
}
