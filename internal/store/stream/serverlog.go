package stream

import (
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
)

// serverLog is the logger of the NATS server. It logs notices at debug level, keeps a fatal error from ending the
// process, and detects the failures that NATS reports nowhere else.
type serverLog struct {
	log    *slog.Logger
	failed chan<- struct{}
	// fatal, once set, is why the server must not be used.
	fatal atomic.Pointer[string]
	// muted is set once the server has been abandoned, and its failures are expected.
	muted atomic.Bool
}

func (l *serverLog) Fatalf(format string, args ...any) {
	l.fatal.CompareAndSwap(nil, new(fmt.Sprintf(format, args...)))
	l.Warnf(format, args...)
}

// Errorf signals a failed write. The log is the only place where NATS reports that a stream has stopped taking writes.
func (l *serverLog) Errorf(format string, args ...any) {
	if l.muted.Load() {
		return
	}
	l.Warnf(format, args...)
	if strings.Contains(strings.ToLower(fmt.Sprintf(format, args...)), "critical write error") {
		lifecycle.Notify(l.failed)
	}
}

// Warnf detects that NATS is starting without a stream that it could not open on a full disk. That is fatal, because a
// client would create the stream again, over its stored messages.
func (l *serverLog) Warnf(format string, args ...any) {
	if l.muted.Load() {
		return
	}
	text := fmt.Sprintf(format, args...)
	if strings.Contains(text, "Error recreating stream") && mentionsFullDisk(text) {
		l.fatal.CompareAndSwap(nil, new(strings.TrimSpace(text)))
	}
	l.log.Warn("JetStream", "says", text)
}

func (l *serverLog) Noticef(format string, args ...any) {
	l.log.Debug("JetStream", "says", fmt.Sprintf(format, args...))
}

func (*serverLog) Debugf(string, ...any) {}

func (*serverLog) Tracef(string, ...any) {}
