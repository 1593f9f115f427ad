package logs

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/store/stream"
)

const (
	// maxPageBytes bounds the text that one read returns, whatever its Limit.
	maxPageBytes = 4 << 20
	// maxSearched is how many of a tenant's newest bytes are searched for a call's lines.
	maxSearched = 64 << 20
	// maxFollowers is how many followed logs one tenant may have open in one process.
	maxFollowers = 32
	// followPeriod is how often a follower polls, in case it has missed a notification.
	followPeriod = 2 * time.Second
)

// Read returns the lines that q selects, oldest first.
func (s *Store) Read(ctx context.Context, q Query) ([]Line, error) {
	r, err := s.newReader(q)
	if err != nil {
		return nil, err
	}
	lines, err := r.first(ctx)
	return lines, s.unavailable(ctx, err)
}

// Follow calls deliver with what Read would return, even if that is nothing, and then with new lines as they are
// stored. It returns when ctx ends or deliver fails. After the first delivery, it survives outages of storage.
func (s *Store) Follow(ctx context.Context, q Query, deliver func([]Line) error) error {
	r, err := s.newReader(q)
	if err != nil {
		return err
	}
	if !s.countFollower(q.Tenant, 1) {
		return ErrTooManyFollowers
	}
	defer s.countFollower(q.Tenant, -1)
	notify, stop, err := s.stream.Watch(ctx, r.filter)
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
		if lines, err = s.await(ctx, r, notify); err != nil {
			return err
		}
	}
}

// await returns the next lines, once there are any.
func (s *Store) await(ctx context.Context, r *reader, notify <-chan struct{}) (lines []Line, err error) {
	for {
		s.retry(ctx, func() error {
			lines, err = r.next(ctx)
			return err
		})
		if len(lines) > 0 || ctx.Err() != nil {
			return lines, ctx.Err()
		}
		select {
		case <-notify:
		case <-time.After(followPeriod):
		case <-ctx.Done():
		}
	}
}

// countFollower changes the count of a tenant's followers. It reports false, and changes nothing,
// if the count would exceed maxFollowers.
func (s *Store) countFollower(tenant types.UID, change int) bool {
	s.followersMu.Lock()
	defer s.followersMu.Unlock()
	if s.followers[tenant]+change > maxFollowers {
		return false
	}
	s.followers[tenant] += change
	if s.followers[tenant] == 0 {
		delete(s.followers, tenant)
	}
	return true
}

// reader reads the lines under one subject filter.
type reader struct {
	stream *stream.Stream
	filter string
	since  time.Time
	limit  int
	// requestID, if set, hides the lines of other calls.
	requestID string
	// from is the first line that has not been read. resumed is set if the query gave that position.
	from    cursor
	resumed bool
}

func (s *Store) newReader(q Query) (*reader, error) {
	r := &reader{
		stream:    s.stream,
		filter:    functionFilter(q.Tenant, q.Function),
		since:     q.Since,
		requestID: q.RequestID,
		limit:     min(q.Limit, MaxLimit),
	}
	if r.limit <= 0 {
		r.limit = DefaultLimit
	}
	if q.After == "" {
		return r, nil
	}
	after, err := parseCursor(q.After)
	r.from = cursor{after.sequence, after.index + 1}
	r.resumed = true
	return r, err
}

func (r *reader) first(ctx context.Context) ([]Line, error) {
	if r.requestID != "" {
		if err := r.skipUnsearched(ctx); err != nil {
			return nil, err
		}
	}
	if r.resumed {
		return r.next(ctx)
	}
	return r.newest(ctx)
}

// skipUnsearched bounds a search for a call's lines, whatever share of the space the operator gives a tenant.
func (r *reader) skipUnsearched(ctx context.Context) error {
	last, err := r.stream.Last(ctx, r.filter)
	if last == nil {
		return err
	}
	newest, _, _ := parseHeader(*last)
	start, err := r.stream.Search(ctx, r.filter, last.Sequence, func(m stream.Message) bool {
		h, _, _ := parseHeader(m)
		return h.bytes >= newest.bytes-maxSearched
	})
	if start > r.from.sequence {
		r.from = cursor{start, 0}
	}
	return err
}

// next returns the lines that follow r.from. If it fails, the reader's position is unchanged.
func (r *reader) next(ctx context.Context) ([]Line, error) {
	lines := []Line{}
	size := 0
	from := r.from
	err := r.scan(ctx, func(line Line) bool {
		if !line.Time.Before(r.since) {
			lines = append(lines, line)
			size += len(line.Text)
		}
		return len(lines) < r.limit && size < maxPageBytes
	})
	if err != nil {
		r.from = from
		return nil, err
	}
	return lines, nil
}

// newest returns the last r.limit lines.
func (r *reader) newest(ctx context.Context) ([]Line, error) {
	lines := []Line{}
	size := 0
	last, err := r.stream.Last(ctx, r.filter)
	if last == nil {
		return lines, err
	}
	if r.requestID == "" { // headers count the lines of all calls
		if err := r.seekNewest(ctx, *last); err != nil {
			return nil, err
		}
	}
	err = r.scan(ctx, func(line Line) bool {
		if !line.Time.Before(r.since) {
			lines = append(lines, line)
			size += len(line.Text)
		}
		for len(lines) > r.limit || size > maxPageBytes {
			size -= len(lines[0].Text)
			lines = lines[1:]
		}
		return r.from.sequence <= last.Sequence // stop there, or a function that keeps printing would prolong the read
	})
	return lines, err
}

// seekNewest positions the reader at the message that has the first of the last r.limit lines.
func (r *reader) seekNewest(ctx context.Context, last stream.Message) (err error) {
	h, body, _ := parseHeader(last)
	firstWanted := h.lines + countLines(body) - int64(r.limit)
	r.from.sequence, err = r.stream.Search(ctx, r.filter, last.Sequence, func(m stream.Message) bool {
		h, body, _ := parseHeader(m)
		return h.lines+countLines(body) > firstWanted
	})
	return err
}

// scan advances past each line and visits it, until visit returns false or there are no more lines.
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
			var lines []Line
			if r.requestID == "" || mayHaveLinesOf(m, r.requestID) {
				lines = linesIn(m)
			}
			for _, line := range lines[min(r.from.index, len(lines)):] {
				r.from.index++
				if r.from.index == len(lines) {
					r.from = cursor{m.Sequence + 1, 0}
				}
				if r.requestID != "" {
					if line.RequestID != r.requestID {
						continue
					}
					line = line.clone()
				}
				if !visit(line) {
					return nil
				}
			}
			r.from = cursor{m.Sequence + 1, 0}
		}
	}
}

// linesIn returns a message's lines. For a message that cannot be decoded, it returns one line that says so.
func linesIn(m stream.Message) []Line {
	_, lines, err := decode(m)
	if err != nil {
		return []Line{{
			Cursor: cursor{m.Sequence, 0}.String(),
			Time:   time.Now().UTC(),
			Stream: System,
			Text:   "lines cannot be shown: " + err.Error(),
		}}
	}
	return lines
}
