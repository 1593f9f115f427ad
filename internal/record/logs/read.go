package logs

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/store/stream"
)

const (
	// maxAnswer bounds the text of one answer, whatever its Limit.
	maxAnswer = 4 << 20
	// maxFollowers is how many one tenant may have in one process.
	maxFollowers = 32
	// followPeriod is how often a follower looks for lines that it was not told of.
	followPeriod = 2 * time.Second
)

// Read returns lines, the oldest first.
func (s *Store) Read(ctx context.Context, q Query) ([]Line, error) {
	r, err := s.newReader(q)
	if err != nil {
		return nil, err
	}
	lines, err := r.first(ctx)
	return lines, s.unavailable(ctx, err)
}

// Follow passes on what Read gives, even if that is nothing, and then new lines. It
// returns when ctx ends or deliver fails. Once under way, it waits out storage's absence.
func (s *Store) Follow(ctx context.Context, q Query, deliver func([]Line) error) error {
	r, err := s.newReader(q)
	if err != nil {
		return err
	}
	if !s.countFollower(q.Tenant, 1) {
		return ErrTooManyFollowers
	}
	defer s.countFollower(q.Tenant, -1)
	bell, stop, err := s.stream.Watch(ctx, r.filter)
	if err != nil {
		return s.unavailable(ctx, err)
	}
	defer stop()
	lines, err := r.first(ctx)
	if err != nil {
		return s.unavailable(ctx, err)
	}
	r.limit = MaxLimit
	for {
		if err := deliver(lines); err != nil {
			return err
		}
		if lines, err = s.await(ctx, r, bell); err != nil {
			return err
		}
	}
}

// await returns the next lines, once there are any.
func (s *Store) await(ctx context.Context, r *reader, bell <-chan struct{}) (lines []Line, err error) {
	for {
		s.insist(ctx, func() error {
			lines, err = r.next(ctx)
			return err
		})
		if len(lines) > 0 || ctx.Err() != nil {
			return lines, ctx.Err()
		}
		select {
		case <-bell:
		case <-time.After(followPeriod):
		case <-ctx.Done():
		}
	}
}

func (s *Store) countFollower(tenant types.UID, change int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.followers[tenant]+change > maxFollowers {
		return false
	}
	if s.followers[tenant] += change; s.followers[tenant] == 0 {
		delete(s.followers, tenant)
	}
	return true
}

// reader goes through one function's lines.
type reader struct {
	stream *stream.Stream
	filter string
	since  time.Time
	limit  int
	// from is the first line that it has not seen. resumed is set if the query said which.
	from    cursor
	resumed bool
}

func (s *Store) newReader(q Query) (*reader, error) {
	r := &reader{stream: s.stream, filter: functionFilter(q.Tenant, q.Function), since: q.Since, limit: min(q.Limit, MaxLimit)}
	if r.limit <= 0 {
		r.limit = DefaultLimit
	}
	if q.After == "" {
		return r, nil
	}
	after, err := parseCursor(q.After)
	r.from, r.resumed = cursor{after.sequence, after.index + 1}, true
	return r, err
}

func (r *reader) first(ctx context.Context) ([]Line, error) {
	if r.resumed {
		return r.next(ctx)
	}
	return r.newest(ctx)
}

// next leaves the reader where it was, if it fails.
func (r *reader) next(ctx context.Context) ([]Line, error) {
	lines, size, from := []Line{}, 0, r.from
	err := r.scan(ctx, func(line Line) bool {
		if !line.Time.Before(r.since) {
			lines, size = append(lines, line), size+len(line.Text)
		}
		return len(lines) < r.limit && size < maxAnswer
	})
	if err != nil {
		r.from = from
		return nil, err
	}
	return lines, nil
}

func (r *reader) newest(ctx context.Context) ([]Line, error) {
	lines, size := []Line{}, 0
	last, err := r.stream.Last(ctx, r.filter)
	if last == nil {
		return lines, err
	}
	h, body, _ := headOf(*last)
	firstWanted := h.lines + countLines(body) - int64(r.limit)
	r.from.sequence, err = r.stream.Search(ctx, r.filter, last.Sequence, func(m stream.Message) bool {
		h, body, _ := headOf(m)
		return h.lines+countLines(body) > firstWanted
	})
	if err != nil {
		return nil, err
	}
	err = r.scan(ctx, func(line Line) bool {
		if !line.Time.Before(r.since) {
			lines, size = append(lines, line), size+len(line.Text)
		}
		for len(lines) > r.limit || size > maxAnswer {
			lines, size = lines[1:], size-len(lines[0].Text)
		}
		return r.from.sequence <= last.Sequence // or a function that keeps printing would keep it going
	})
	return lines, err
}

// scan moves past each line and visits it, until visit returns false or there are no more.
func (r *reader) scan(ctx context.Context, visit func(Line) bool) error {
	for {
		page, err := r.stream.Read(ctx, r.filter, max(r.from.sequence, 1))
		if err != nil || len(page) == 0 {
			return err
		}
		for _, m := range page {
			if m.Sequence != r.from.sequence {
				r.from = cursor{m.Sequence, 0}
			}
			lines := linesIn(m)
			for _, line := range lines[min(r.from.index, len(lines)):] {
				if r.from.index++; r.from.index == len(lines) {
					r.from = cursor{m.Sequence + 1, 0}
				}
				if !visit(line) {
					return nil
				}
			}
			r.from = cursor{m.Sequence + 1, 0}
		}
	}
}

func linesIn(m stream.Message) []Line {
	_, lines, err := decode(m)
	if err != nil {
		return []Line{{Cursor: cursor{m.Sequence, 0}.String(), Time: time.Now().UTC(), Stream: System, Text: "lines cannot be shown: " + err.Error()}}
	}
	return lines
}
