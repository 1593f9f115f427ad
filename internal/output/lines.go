package output

import (
	"bytes"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

const (
	maxLine        = 8 << 10
	linesPerSecond = 200
	lineBurst      = 2000
	// floodPause slows a program that is over the rate, so reading it costs little.
	floodPause = time.Millisecond
)

// Lines is a writer that logs each line, up to a rate. One goroutine writes to it.
type Lines struct {
	log     atomic.Pointer[slog.Logger]
	limiter *rate.Limiter
	partial []byte
	dropped int
}

// NewLines returns Lines that log to log.
func NewLines(log *slog.Logger) *Lines {
	l := &Lines{limiter: rate.NewLimiter(linesPerSecond, lineBurst)}
	l.log.Store(log)
	return l
}

// With adds attributes to the lines that follow. Any goroutine may call it.
func (l *Lines) With(args ...any) { l.log.Store(l.log.Load().With(args...)) }

func (l *Lines) Write(p []byte) (int, error) {
	for line := range bytes.Lines(p) {
		if l.partial = append(l.partial, line...); line[len(line)-1] == '\n' || len(l.partial) >= maxLine {
			l.emit()
		}
	}
	if l.dropped > 0 {
		time.Sleep(floodPause)
	}
	return len(p), nil
}

func (l *Lines) emit() {
	if l.limiter.Allow() {
		l.log.Load().Info("function output", l.attributes()...)
		l.dropped = 0
	} else {
		l.dropped++
	}
	l.partial = l.partial[:0]
}

func (l *Lines) attributes() []any {
	attributes := []any{"line", string(bytes.TrimRight(l.partial, "\r\n"))}
	if l.dropped > 0 {
		attributes = append(attributes, "lines_dropped_before", l.dropped)
	}
	return attributes
}

// Flush logs a last line that has no end, and how many were dropped.
func (l *Lines) Flush() {
	if len(l.partial) > 0 || l.dropped > 0 {
		l.log.Load().Info("function output", l.attributes()...)
	}
}
