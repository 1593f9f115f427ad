package logs

import (
	"bytes"
	"context"
	"crypto/rand"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/store/stream"
)

const (
	// messageOverhead is what a message takes on the disk beside its data, rounded up.
	messageOverhead = 256
	// trimSteps is in how many steps a tenant's oldest lines go.
	trimSteps = 8
	// maxCounted is how many functions' counts a sender keeps.
	maxCounted = 1024
)

// message is a batch on its way. Its id is the same for every attempt.
type message struct {
	source Source
	id     string
	body   []byte
}

func newMessage(source Source, body []byte) message { return message{source, rand.Text(), body} }

// sender stores one tenant's messages, one at a time, and keeps the tenant within its share.
// All that it knows it can read from the stream again.
type sender struct {
	stream *stream.Stream
	tenant types.UID
	share  int64

	// lines counts those of each function. It is nil until the fields below it are known.
	lines map[types.UID]int64
	// written is the tenant's bytes so far, and last the sequence number of its newest message.
	written int64
	last    uint64
}

func (s *sender) send(ctx context.Context, m message) (err error) {
	defer func() {
		if err != nil || len(s.lines) > maxCounted {
			s.lines = nil
		}
	}()
	if s.lines == nil {
		// An attempt may have worked though it got no answer, and longer ago than the server remembers.
		if lastID, err := s.recall(ctx); err != nil || lastID == m.id {
			return err
		}
	}
	lines, err := s.linesOf(ctx, m.source.Function)
	if err != nil {
		return err
	}
	data := append(head{bytes: s.written, lines: lines, instance: m.source.Instance}.encode(), m.body...)
	written := s.written + sizeOf(data)
	if err := s.makeRoom(ctx, written); err != nil {
		return err
	}
	if s.last, err = s.stream.Append(ctx, m.source.subject(), m.id, data); err != nil {
		return err
	}
	s.written, s.lines[m.source.Function] = written, lines+countLines(m.body)
	return nil
}

func sizeOf(data []byte) int64 { return int64(len(data)) + messageOverhead }

func countLines(body []byte) int64 { return int64(bytes.Count(body, []byte("\n"))) }

func (s *sender) recall(ctx context.Context) (lastID string, err error) {
	s.lines, s.written, s.last = map[types.UID]int64{}, 0, 0
	last, err := s.stream.Last(ctx, tenantFilter(s.tenant))
	if last == nil {
		return "", err
	}
	h, _, _ := headOf(*last)
	s.written, s.last = h.bytes+sizeOf(last.Data), last.Sequence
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
	h, body, _ := headOf(*last)
	return h.lines + countLines(body), nil
}

// makeRoom acts when the tenant's count enters a new step, and frees enough for all of that step.
func (s *sender) makeRoom(ctx context.Context, written int64) error {
	step := max(s.share/trimSteps, 1)
	keepFrom := (written/step+1)*step - s.share
	if written/step == s.written/step || keepFrom <= 0 {
		return nil
	}
	before, err := s.stream.Search(ctx, tenantFilter(s.tenant), s.last, func(m stream.Message) bool {
		h, _, _ := headOf(m)
		return h.bytes >= keepFrom
	})
	if err != nil {
		return err
	}
	return s.stream.Purge(ctx, tenantFilter(s.tenant), before)
}
