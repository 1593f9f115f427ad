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
	// A program that is over the rate is paused for floodPause after each floodBytes, so that reading its output costs
	// little CPU. A line counts as lineBytes more than its text.
	floodPause            = time.Millisecond
	floodBytes, lineBytes = 4096, 16
)

// Lines logs the lines that a program prints, up to a rate, and counts the rest.
type Lines struct {
	limiter *rate.Limiter

	// mu guards the fields below.
	mu  sync.Mutex
	log *slog.Logger
	// dropped counts the lines that have been dropped since the last one that was logged.
	dropped int
	// flood counts the dropped bytes for which the program has not been paused yet.
	flood int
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

// Add logs a line or, over the rate, drops it. It may then sleep, to slow the program down.
func (l *Lines) Add(line []byte) { time.Sleep(l.add(line)) }

func (l *Lines) add(line []byte) (pause time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.limiter.Allow() {
		l.logLocked(line)
		return 0
	}
	l.dropped++
	l.flood += len(line) + lineBytes
	pause = time.Duration(l.flood/floodBytes) * floodPause
	l.flood %= floodBytes
	return pause
}

func (l *Lines) logLocked(line []byte) {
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
		l.logLocked(nil)
	}
}
