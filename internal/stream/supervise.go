package stream

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"golang.org/x/time/rate"

	"github.com/tenon-faas/tenon/internal/lifecycle"
)

const (
	// revivePause is the wait between tries of a disk that has failed a write.
	revivePause = 500 * time.Millisecond
	// jamPatience is how long the server may take to stop, or to say what its streams hold. It is asked as often.
	jamPatience = time.Minute
)

// ErrJammed is what Jammed stands for.
var ErrJammed = errors.New("JetStream is stuck, and only a restart of this process frees it; what it has stored is safe")

// Jammed is closed once the server has kept a lock for too long. No other can have its files meanwhile.
func (s *Server) Jammed() <-chan struct{} { return s.jammed }

func (s *Server) supervise(ctx context.Context) {
	halt := func() { shutDown(s.running.Swap(nil)) }
	defer s.patiently(ctx, halt)
	probes := time.NewTicker(s.patience)
	defer probes.Stop()
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-probes.C:
			if nats := s.running.Load(); nats != nil {
				s.patiently(ctx, func() { _, _ = nats.Jsz(&server.JSzOptions{Accounts: true, Streams: true}) }) // any answer will do
			}
		case <-s.failed:
			if s.patiently(ctx, halt); s.revive(ctx) {
				s.log.Info("JetStream is back, since its disk takes writes again")
			}
		}
	}
}

// patiently runs what needs the streams' locks. It leaves that behind only if it is stuck and ctx has ended.
func (s *Server) patiently(ctx context.Context, do func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		do()
	}()
	for giveUp := (<-chan struct{})(nil); ; giveUp = ctx.Done() {
		select {
		case <-done:
			return
		case <-giveUp:
			return
		case <-time.After(s.patience):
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
