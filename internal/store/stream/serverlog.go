package stream

import (
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
)

// serverLog keeps the server's chatter out of the log, and its failures from ending the process.
type serverLog struct {
	log    *slog.Logger
	failed chan<- struct{}
	// fatal is why the server must not be used.
	fatal atomic.Pointer[string]
	// muted is set once the server has been abandoned, and its failures are expected.
	muted atomic.Bool
}

func (l *serverLog) Fatalf(format string, args ...any) {
	l.fatal.CompareAndSwap(nil, new(fmt.Sprintf(format, args...)))
	l.Warnf(format, args...)
}

// Errorf is the only word that the server gives of a stream that has stopped taking writes.
func (l *serverLog) Errorf(format string, args ...any) {
	if l.muted.Load() {
		return
	}
	l.Warnf(format, args...)
	if strings.Contains(strings.ToLower(fmt.Sprintf(format, args...)), "critical write error") {
		ring(l.failed)
	}
}

// Warnf is how the server says that it starts without a stream. A client would make that anew, over what it holds.
func (l *serverLog) Warnf(format string, args ...any) {
	if l.muted.Load() {
		return
	}
	text := fmt.Sprintf(format, args...)
	if strings.Contains(text, "Error recreating stream") && saysNoRoom(text) {
		l.fatal.CompareAndSwap(nil, new(strings.TrimSpace(text)))
	}
	l.log.Warn("JetStream", "says", text)
}

func (l *serverLog) Noticef(format string, args ...any) {
	l.log.Debug("JetStream", "says", fmt.Sprintf(format, args...))
}

func (*serverLog) Debugf(string, ...any) {}

func (*serverLog) Tracef(string, ...any) {}
