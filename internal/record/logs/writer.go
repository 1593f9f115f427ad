package logs

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"time"
	"unicode/utf8"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/output"
)

const (
	// The rate limits, in bytes a second, and their bursts, in bytes.
	instanceRate, instanceBurst = 512 << 10, 4 << 20
	tenantRate, tenantBurst     = 1 << 20, 8 << 20
	// LineOverhead is what a line counts towards the limits beside its text and its request id.
	LineOverhead = 28
	// dropPeriod is how long dropped lines are counted before a note in the log reports them.
	dropPeriod = time.Second
)

// Why lines are dropped.
const (
	overInstanceRate = "the instance printed more than 512 KiB a second"
	overTenantRate   = "the tenant's functions printed more than 1 MiB a second"
	overBuffer       = "storage was away, or too slow"
)

// Source is an instance of a function.
type Source struct {
	// Tenant is the UID of the namespace.
	Tenant, Function types.UID
	Instance         string
}

// Writer accepts the lines of one instance. It never waits for storage.
type Writer struct {
	source Source
	outbox *outbox

	// outbox.mu guards the fields below.
	limiter *rate.Limiter
	// open is the batch that new lines are added to. It is nil once that batch is being sent.
	open *batch
	// latest is the time of the last line, whether that was kept or not.
	latest  time.Time
	dropped int
	cause   string
	// reminder is the timer that reports dropped lines. It is pending while dropped is not 0.
	reminder *time.Timer
	closed   bool
}

// Open returns a Writer, which must be closed.
func (b *Buffer) Open(source Source) *Writer {
	return &Writer{
		source:  source,
		outbox:  b.acquire(source.Tenant),
		limiter: rate.NewLimiter(instanceRate, instanceBurst),
	}
}

// Add accepts a line from an [output.Splitter], and reports whether the line is kept. requestID is blank, or valid by
// [output.ValidRequestID]. The instance's rate limit uses the times given, so lines that arrive late and all at once do
// not count as a flood.
func (w *Writer) Add(at time.Time, stream, requestID string, text []byte) (kept bool) {
	o := w.outbox
	size := len(text) + len(requestID) + LineOverhead
	o.mu.Lock()
	defer o.mu.Unlock()
	if w.closed {
		return false
	}
	w.latest = at
	switch {
	case !o.hasCapacityLocked():
		w.cause = overBuffer
	case !w.limiter.AllowN(at, size):
		w.cause = overInstanceRate
	case !o.limiter.AllowN(time.Now(), size):
		w.cause = overTenantRate
	default:
		w.enqueueLocked(at, stream, requestID, text)
		return true
	}
	w.dropped++
	if w.dropped == 1 {
		w.reminder = time.AfterFunc(dropPeriod, w.remind)
	}
	return false
}

// Allowance returns how many bytes of lines that were printed at the given time would be kept now.
func (w *Writer) Allowance(at time.Time) int {
	o := w.outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	if w.closed || !o.hasCapacityLocked() {
		return 0
	}
	return int(min(w.limiter.TokensAt(at), o.limiter.Tokens()))
}

func (w *Writer) enqueueLocked(at time.Time, stream, requestID string, text []byte) {
	if !utf8.Valid(text) {
		text = bytes.ToValidUTF8(text, []byte("\uFFFD"))
	}
	if w.open == nil || len(w.open.Body) >= maxBatch {
		w.open = &batch{Message: Message{Source: w.source, ID: rand.Text()}, writer: w}
		w.outbox.queueLocked(w.open)
	}
	before := len(w.open.Body)
	w.open.Body = appendLine(w.open.Body, at, stream, requestID, text)
	w.outbox.growLocked(len(w.open.Body) - before)
}

// remind reports the dropped lines, or tries again later if the buffer is still full.
func (w *Writer) remind() {
	w.outbox.mu.Lock()
	defer w.outbox.mu.Unlock()
	if w.closed || w.outbox.hasCapacityLocked() {
		w.noteDroppedLocked()
	} else {
		w.reminder.Reset(dropPeriod)
	}
}

func (w *Writer) noteDroppedLocked() {
	if w.dropped == 0 {
		return
	}
	count := fmt.Sprintf("%d lines were", w.dropped)
	if w.dropped == 1 {
		count = "1 line was"
	}
	w.reminder.Stop()
	w.noteLocked(count + " dropped: " + w.cause)
	w.dropped = 0
}

// noteLocked adds lines to the System stream. They are exempt from the rate limits, and may use a
// small reserve of the buffer.
func (w *Writer) noteLocked(text string) {
	lines := output.NewSplitter(func(line []byte, _ bool) {
		if w.outbox.hasReserveLocked() {
			w.enqueueLocked(w.latest, System, "", line)
		}
	})
	_, _ = lines.Write([]byte(text))
	lines.Flush()
}

// Note adds a message from Tenon to the log, after the last line.
func (w *Writer) Note(text string) {
	w.outbox.mu.Lock()
	defer w.outbox.mu.Unlock()
	w.noteDroppedLocked()
	w.noteLocked(text)
}

// Close notes how many lines were dropped, if any. It does not wait for the other lines to be stored.
func (w *Writer) Close() {
	w.outbox.mu.Lock()
	defer w.outbox.mu.Unlock()
	if !w.closed {
		w.noteDroppedLocked()
		w.closed = true
		w.outbox.release()
	}
}

// Note adds a message from Tenon to an instance's log. The text may have several lines, or be empty.
func (b *Buffer) Note(source Source, text string) {
	w := b.Open(source)
	defer w.Close()
	w.latest = time.Now()
	w.Note(text)
}

// Position returns the time up to which an instance's lines have been stored, for a
// process that takes over from another. It waits for storage until ctx ends.
func (s *Store) Position(ctx context.Context, source Source) (position time.Time, err error) {
	s.retry(ctx, func() error {
		position, err = s.position(ctx, source)
		return err
	})
	return position, ctx.Err()
}

func (s *Store) position(ctx context.Context, source Source) (time.Time, error) {
	expired := time.Now().Add(-s.settings.Retention)
	if t := s.retention.policyOf(source.Tenant); t != nil {
		expired = time.Now().Add(-t.keep)
	}
	last, err := s.stream.Last(ctx, source.subject())
	if err != nil {
		return expired, err
	}
	if last != nil {
		if _, lines, err := decode(*last); err == nil {
			return lines[len(lines)-1].Time, nil
		}
	}
	// The instance's lines may have been evicted for newer ones, and then must not be stored again.
	oldest, err := s.stream.Next(ctx, tenantFilter(source.Tenant), 1)
	if oldest != nil {
		if h, lines, err := decode(*oldest); err == nil && h.bytes > 0 {
			return lines[0].Time, nil
		}
	}
	return expired, err
}
