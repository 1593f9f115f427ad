package output

import (
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	linesPerSecond = 200
	lineBurst      = 2000
	// A program that is over the rate waits floodPause for each floodBytes, so that
	// reading it costs little. A line counts as lineBytes more than its text.
	floodPause            = time.Millisecond
	floodBytes, lineBytes = 4096, 16
)

// Lines logs what a program prints, up to a rate.
type Lines struct {
	limiter *rate.Limiter

	mu             sync.Mutex
	log            *slog.Logger
	dropped, flood int
}

// NewLines returns Lines that log to log.
func NewLines(log *slog.Logger) *Lines {
	return &Lines{limiter: rate.NewLimiter(linesPerSecond, lineBurst), log: log}
}

// With adds attributes to the lines that follow.
func (l *Lines) With(args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.log = l.log.With(args...)
}

// Add logs a line, or counts it.
func (l *Lines) Add(line []byte) { time.Sleep(l.add(line)) }

func (l *Lines) add(line []byte) (pause time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.limiter.Allow() {
		l.emit(line)
		return 0
	}
	l.dropped++
	l.flood += len(line) + lineBytes
	pause, l.flood = time.Duration(l.flood/floodBytes)*floodPause, l.flood%floodBytes
	return pause
}

func (l *Lines) emit(line []byte) {
	attributes := []any{"line", string(line)}
	if l.dropped > 0 {
		attributes = append(attributes, "lines_dropped_before", l.dropped)
	}
	l.log.Info("function output", attributes...)
	l.dropped = 0
}

// Flush logs how many of the last lines were dropped.
func (l *Lines) Flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.dropped > 0 {
		l.emit(nil)
	}
}
