package logs

import (
	"bytes"
	"context"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/store/stream"
)

const (
	// messageOverhead is what a message takes on the disk beside its data, rounded up.
	messageOverhead = 256
	// maxCounted bounds the number of functions whose line counts a sender caches.
	maxCounted = 1024
)

// sender stores one tenant's messages, one at a time, and keeps the tenant within its share. Its
// counts are a cache: they can be read from the stream again.
type sender struct {
	stream *stream.Stream
	tenant types.UID
	share  int64

	// lines counts each function's lines. It is nil until load has filled in the fields below.
	lines map[types.UID]int64
	// written is the tenant's bytes so far, and last the sequence number of its newest message.
	written int64
	last    uint64
}

// senderFor returns the function that stores a tenant's messages, and tries each until it succeeds.
func (s *Store) senderFor(tenant types.UID) Send {
	own := &sender{stream: s.stream, tenant: tenant, share: s.settings.PerTenant}
	return func(ctx context.Context, m Message) {
		s.retry(ctx, func() error { return own.send(ctx, m) })
		s.retention.stored(tenant)
	}
}

func (s *sender) send(ctx context.Context, m Message) (err error) {
	defer func() {
		if err != nil || len(s.lines) > maxCounted {
			s.lines = nil
		}
	}()
	if m.Again { // an instance's messages are sent one at a time, so only its last can be this one
		last, err := s.stream.Last(ctx, m.Source.subject())
		if err != nil || (last != nil && last.ID == m.ID) {
			return err
		}
	}
	if s.lines == nil {
		// An earlier attempt may have succeeded without an acknowledgement, and longer ago than the server
		// remembers ids.
		if lastID, err := s.load(ctx); err != nil || lastID == m.ID {
			return err
		}
	}
	lines, err := s.linesOf(ctx, m.Source.Function)
	if err != nil {
		return err
	}
	data := append(header{bytes: s.written, lines: lines, instance: m.Source.Instance}.encode(), m.Body...)
	written := s.written + sizeOf(data)
	share := stream.Share{Filter: tenantFilter(s.tenant), Limit: s.share, OffsetOf: offsetOf}
	if err := s.stream.MakeRoom(ctx, share, s.last, s.written, written); err != nil {
		return err
	}
	if s.last, err = s.stream.Append(ctx, m.Source.subject(), m.ID, data); err != nil {
		return err
	}
	s.written = written
	s.lines[m.Source.Function] = lines + countLines(m.Body)
	return nil
}

func sizeOf(data []byte) int64 { return int64(len(data)) + messageOverhead }

func countLines(body []byte) int64 { return int64(bytes.Count(body, []byte("\n"))) }

// load restores the sender's counts from the tenant's newest message, and returns that message's id.
func (s *sender) load(ctx context.Context) (lastID string, err error) {
	s.lines = map[types.UID]int64{}
	s.written = 0
	s.last = 0
	last, err := s.stream.Last(ctx, tenantFilter(s.tenant))
	if last == nil {
		return "", err
	}
	h, _, _ := parseHeader(*last)
	s.written = h.bytes + sizeOf(last.Data)
	s.last = last.Sequence
	return last.ID, nil
}

func (s *sender) linesOf(ctx context.Context, function types.UID) (int64, error) {
	if lines, known := s.lines[function]; known || s.last == 0 {
		return lines, nil
	}
	last, err := s.stream.Last(ctx, functionFilter(s.tenant, function))
	if last == nil {
		return 0, err
	}
	h, body, _ := parseHeader(*last)
	return h.lines + countLines(body), nil
}

func offsetOf(m stream.Message) int64 {
	h, _, _ := parseHeader(m)
	return h.bytes
}
