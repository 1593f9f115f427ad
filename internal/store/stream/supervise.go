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
	// revivePause is the wait between tries of a disk that has failed a write.
	revivePause = 500 * time.Millisecond
	// jamPatience is how long the server may take to stop, or to say what its streams hold.
	jamPatience = time.Minute
	// replacePatience is jamPatience for a server that can be replaced, where a false alarm costs less.
	replacePatience = 20 * time.Second
	// probesPerPatience is how often it is asked in that time.
	probesPerPatience = 4
)

// ErrJammed is what Jammed stands for.
var ErrJammed = errors.New("JetStream is stuck, and only a restart of this process frees it; what it has stored is safe")

var errStopped = errors.New("JetStream has stopped, and starts again as soon as its disk takes writes")

// Jammed is closed once a server that cannot be replaced has kept a lock for too long.
func (s *Server) Jammed() <-chan struct{} { return s.jammed }

// Ready returns why the server takes no ordinary writes, or nil.
func (s *Server) Ready() error {
	select {
	case <-s.jammed:
		return ErrJammed
	default:
	}
	if s.running.Load() == nil {
		return errStopped
	}
	return s.checkRoom(ordinary)
}

func (s *Server) supervise(ctx context.Context) {
	defer s.halt(ctx)
	probes := time.NewTicker(s.patience / probesPerPatience)
	defer probes.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.failed:
			s.halt(ctx)
		case <-probes.C:
			nats := s.running.Load()
			probe := func() { _, _ = nats.Jsz(&server.JSzOptions{Accounts: true, Streams: true}) } // any answer will do
			if nats == nil || s.patiently(ctx, probe) {
				continue
			}
			if s.fence == nil {
				return // ctx has ended
			}
			s.abandon(s.running.Swap(nil))
			go shutDown(nats) // as far as it gets, which frees most of its memory
		}
		if s.revive(ctx) {
			s.log.Info("JetStream is back")
		}
	}
}

func (s *Server) halt(ctx context.Context) {
	nats := s.running.Swap(nil)
	stopped := s.patiently(ctx, func() { shutDown(nats) })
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

// patiently runs what needs the streams' locks, and reports whether that has ended. If it is stuck, a server that can
// be replaced gives up on it. Any other says that it is jammed, and waits on until ctx ends.
func (s *Server) patiently(ctx context.Context, do func()) bool {
	done := make(chan struct{})
	go func() {
		defer close(done)
		do()
	}()
	for giveUp := (<-chan struct{})(nil); ; giveUp = ctx.Done() {
		select {
		case <-done:
			return true
		case <-giveUp:
			return false
		case <-time.After(s.patience):
			if s.fence != nil {
				return false
			}
			s.log.Error(ErrJammed.Error())
			s.jam()
		}
	}
}

// revive reports false if ctx has ended first.
func (s *Server) revive(ctx context.Context) bool {
	warnings := rate.Sometimes{Interval: time.Minute}
	for lifecycle.Sleep(ctx, revivePause) {
		select {
		case <-s.failed: // the last server's, as it stopped
		default:
		}
		err := s.launch()
		if err == nil {
			return true
		}
		warnings.Do(func() { s.log.Warn("JetStream is stopped until its disk takes writes; make room there", "error", err) })
	}
	return false
}
