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
	// The lines over that rate are read at floodRate bytes a second, so that they cost little CPU. The burst makes up
	// for pauses that last too long on a busy machine.
	floodRate, floodBurst = 4 << 20, 256 << 10
	// lineBytes is what a line counts beside its text.
	lineBytes = 16
	// shortestPause keeps a flood from costing a wake-up for each line.
	shortestPause = time.Millisecond
)

// Lines logs the lines that a program prints, up to a rate, and counts the rest.
type Lines struct {
	// limiter counts the lines that are logged, and flood the bytes of those that are dropped.
	limiter, flood *rate.Limiter

	// mu guards the fields below.
	mu  sync.Mutex
	log *slog.Logger
	// dropped counts the lines that have been dropped since the last one that was logged.
	dropped int
}

// NewLines returns Lines that log to log.
func NewLines(log *slog.Logger) *Lines {
	return &Lines{
		limiter: rate.NewLimiter(linesPerSecond, lineBurst),
		flood:   rate.NewLimiter(floodRate, floodBurst),
		log:     log,
	}
}

// With adds attributes to the lines that follow.
func (l *Lines) With(args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.log = l.log.With(args...)
}

// Add logs a line of at most [MaxLine] bytes or, over the rate, drops it. It may then sleep, to slow the program down.
func (l *Lines) Add(line []byte) { time.Sleep(l.add(line)) }

func (l *Lines) add(line []byte) (pause time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.limiter.Allow() {
		l.logLocked(line)
		return 0
	}
	l.dropped++
	now := time.Now()
	return l.flood.ReserveN(now, len(line)+lineBytes).DelayFrom(now).Truncate(shortestPause)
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
