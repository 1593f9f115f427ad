package logs

import (
	"context"
	"io"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/store/stream"
)

const (
	// A reader waits up to settleTimeout for lines that are on their way to storage, and polls every settlePoll.
	settleTimeout, settlePoll = 2 * time.Second, linger / 4
	// widening is how much further back each search for an instance's last lines goes.
	widening = 8
)

// Span selects lines of one instance, with the options that Kubernetes has for a container's log.
type Span struct {
	// Tail is how many of the existing lines are wanted, counted back from the newest.
	Tail int64
	// Since, if set, leaves out older lines.
	Since time.Time
	// Follow asks for new lines too, until the instance has ended.
	Follow bool
}

// InstanceReader reads one instance's lines, page by page, with no limit on their number.
type InstanceReader struct {
	store  *Store
	tenant types.UID
	reader reader
	// end is the sequence number of the last message to read, once notify is nil.
	end uint64
	// notify signals that new lines may have been stored. It is nil unless the reader is following.
	notify <-chan struct{}
	ended  <-chan struct{}
	close  func()
}

// ReadInstance returns a reader, which the caller must close. It is for the process that writes
// the logs, where it also sees the lines that a Writer has accepted but not yet stored. ended must
// be closed once the instance's Writers are closed.
func (s *Store) ReadInstance(
	ctx context.Context, tenant types.UID, instance string, span Span, ended <-chan struct{},
) (*InstanceReader, error) {
	r := &InstanceReader{
		store: s, tenant: tenant, ended: ended, close: func() {},
		reader: reader{stream: s.stream, filter: token(string(tenant)) + ".*." + token(instance), since: span.Since},
	}
	if span.Follow {
		notify, stop, err := s.stream.Watch(ctx, r.reader.filter)
		if err != nil {
			return nil, s.unavailable(ctx, err)
		}
		if !s.countFollower(tenant, 1) {
			stop()
			return nil, ErrTooManyFollowers
		}
		r.notify = notify
		r.close = func() {
			stop()
			s.countFollower(tenant, -1)
		}
	}
	last, err := r.findEnd(ctx)
	if last != nil {
		err = r.reader.seekTail(ctx, *last, span.Tail)
	}
	if err != nil {
		r.Close()
		return nil, s.unavailable(ctx, err)
	}
	return r, nil
}

// Close releases the reader's watch, if it has one.
func (r *InstanceReader) Close() { r.close() }

// findEnd waits for pending lines to be stored, sets r.end, and returns the instance's last message, or nil.
func (r *InstanceReader) findEnd(ctx context.Context) (*stream.Message, error) {
	r.store.awaitStored(ctx, r.tenant)
	last, err := r.store.stream.Last(ctx, r.reader.filter)
	if last != nil {
		r.end = last.Sequence
	}
	return last, err
}

// Next returns at least one line, or an error, which is io.EOF at the end.
func (r *InstanceReader) Next(ctx context.Context) ([]Line, error) {
	for {
		lines, err := r.page(ctx)
		switch {
		case err != nil || len(lines) > 0:
			return lines, r.store.unavailable(ctx, err)
		case r.notify == nil:
			return nil, io.EOF
		}
		select {
		case <-r.notify:
		case <-time.After(followPeriod):
		case <-r.ended:
			r.notify = nil
			if _, err := r.findEnd(ctx); err != nil {
				return nil, r.store.unavailable(ctx, err)
			}
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (r *InstanceReader) page(ctx context.Context) (lines []Line, err error) {
	more := func() bool { return r.notify != nil || max(r.reader.from.sequence, 1) <= r.end }
	if !more() {
		return nil, nil
	}
	size := 0
	err = r.reader.scan(ctx, func(line Line) bool {
		if !line.Time.Before(r.reader.since) {
			lines = append(lines, line)
			size += len(line.Text)
		}
		return len(lines) < MaxLimit && size < maxPageBytes && more()
	})
	return lines, err
}

// seekTail positions the reader at the first of the tail lines that end with the message last. Headers count the lines
// of the whole function, of which this instance may have few, so the search widens until it has found enough.
func (r *reader) seekTail(ctx context.Context, last stream.Message, tail int64) error {
	upTo := func(m stream.Message) int64 {
		h, body, _ := parseHeader(m)
		return h.lines + countLines(body)
	}
	if tail == 0 {
		r.from = cursor{last.Sequence + 1, 0}
		return nil
	}
	for total, back := upTo(last), tail; tail < total; back *= widening {
		start, err := r.stream.Search(ctx, r.filter, last.Sequence, func(m stream.Message) bool {
			return upTo(m) > total-back
		})
		if err != nil {
			return err
		}
		found := int64(0)
		r.from = cursor{start, 0}
		err = r.scan(ctx, func(Line) bool {
			found++
			return r.from.sequence <= last.Sequence
		})
		if err != nil {
			return err
		}
		r.from = cursor{start, 0}
		if found > tail {
			// Skip the surplus.
			return r.scan(ctx, func(Line) bool {
				found--
				return found > tail
			})
		}
		if found == tail || back >= total {
			break
		}
	}
	return nil
}

// awaitStored returns once the tenant's lines so far are stored, or after settleTimeout.
func (s *Store) awaitStored(ctx context.Context, tenant types.UID) {
	s.mu.Lock()
	o := s.outboxes[tenant]
	s.mu.Unlock()
	if o == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	for made := o.made.Load(); o.stored.Load() < made && ctx.Err() == nil; {
		lifecycle.Sleep(ctx, settlePoll)
	}
}
