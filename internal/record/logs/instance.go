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
	// A reader waits up to settlePatience for lines that are on their way to storage.
	settlePatience, settlePoll = 2 * time.Second, linger / 4
	// widening is how much further back each search for an instance's last lines goes.
	widening = 8
)

// Span picks lines of one instance, as Kubernetes does those of a container.
type Span struct {
	// Tail is how many of the lines so far are wanted, from the newest back.
	Tail int64
	// Since, if set, leaves out older lines.
	Since time.Time
	// Follow asks for new lines too, until the instance has ended.
	Follow bool
}

// InstanceReader goes through one instance's lines, with no bound on how many.
type InstanceReader struct {
	store  *Store
	tenant types.UID
	reader reader
	// Without a bell, it stops after the message end.
	end   uint64
	bell  <-chan struct{}
	ended <-chan struct{}
	close func()
}

// ReadInstance is for the process that writes: it sees every line that a Writer has
// taken. ended is closed once the instance's Writers are. The reader must be closed.
func (s *Store) ReadInstance(ctx context.Context, tenant types.UID, instance string, span Span, ended <-chan struct{}) (*InstanceReader, error) {
	r := &InstanceReader{
		store: s, tenant: tenant, ended: ended, close: func() {},
		reader: reader{stream: s.stream, filter: token(string(tenant)) + ".*." + token(instance), since: span.Since},
	}
	if span.Follow {
		bell, stop, err := s.stream.Watch(ctx, r.reader.filter)
		if err != nil {
			return nil, s.unavailable(ctx, err)
		}
		if !s.countFollower(tenant, 1) {
			stop()
			return nil, ErrTooManyFollowers
		}
		r.bell, r.close = bell, func() { stop(); s.countFollower(tenant, -1) }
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

// Close ends the following.
func (r *InstanceReader) Close() { r.close() }

// findEnd returns the last message, or nil.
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
		case r.bell == nil:
			return nil, io.EOF
		}
		select {
		case <-r.bell:
		case <-time.After(followPeriod):
		case <-r.ended:
			r.bell = nil
			if _, err := r.findEnd(ctx); err != nil {
				return nil, r.store.unavailable(ctx, err)
			}
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (r *InstanceReader) page(ctx context.Context) (lines []Line, err error) {
	more := func() bool { return r.bell != nil || max(r.reader.from.sequence, 1) <= r.end }
	if !more() {
		return nil, nil
	}
	size := 0
	err = r.reader.scan(ctx, func(line Line) bool {
		if !line.Time.Before(r.reader.since) {
			lines, size = append(lines, line), size+len(line.Text)
		}
		return len(lines) < MaxLimit && size < maxAnswer && more()
	})
	return lines, err
}

// seekTail moves to the tail lines that end with the message last. The heads count the
// function's lines, of which an instance may have few, so it looks ever further back.
func (r *reader) seekTail(ctx context.Context, last stream.Message, tail int64) error {
	upTo := func(m stream.Message) int64 {
		h, body, _ := headOf(m)
		return h.lines + countLines(body)
	}
	if tail == 0 {
		r.from = cursor{last.Sequence + 1, 0}
		return nil
	}
	for total, back := upTo(last), tail; tail < total; back *= widening {
		start, err := r.stream.Search(ctx, r.filter, last.Sequence, func(m stream.Message) bool { return upTo(m) > total-back })
		if err != nil {
			return err
		}
		found := int64(0)
		r.from = cursor{start, 0}
		if err := r.scan(ctx, func(Line) bool { found++; return r.from.sequence <= last.Sequence }); err != nil {
			return err
		}
		if r.from = (cursor{start, 0}); found > tail {
			return r.scan(ctx, func(Line) bool { found--; return found > tail })
		} else if found == tail || back >= total {
			break
		}
	}
	return nil
}

// awaitStored returns once the tenant's lines so far are stored, or after settlePatience.
func (s *Store) awaitStored(ctx context.Context, tenant types.UID) {
	s.mu.Lock()
	o := s.outboxes[tenant]
	s.mu.Unlock()
	if o == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, settlePatience)
	defer cancel()
	for made := o.made.Load(); o.stored.Load() < made && ctx.Err() == nil; {
		lifecycle.Sleep(ctx, settlePoll)
	}
}
