package logs

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"unicode/utf8"
)

const (
	// MaxMessage bounds a message's body. A batch that is not full yet takes one more line, which can grow when it is
	// made valid UTF-8.
	MaxMessage = 4 * maxBatch
	// maxName bounds each name in a message.
	maxName = 256
)

// ErrBadMessage means that no [Buffer] has made the message.
var ErrBadMessage = errors.New("the message does not hold lines of a log")

// Put stores a message of another process's [Buffer], and returns when that is done. That buffer has applied the
// rates. The caller must bound how many messages it puts at once.
func (s *Store) Put(ctx context.Context, m Message) error {
	if !m.valid() {
		return ErrBadMessage
	}
	o := s.acquire(m.Source.Tenant)
	defer o.release()
	b := &batch{Message: m, sent: make(chan struct{})}
	o.mu.Lock()
	o.queueLocked(b)
	o.mu.Unlock()
	select {
	case <-b.sent:
		return s.sendCtx.Err()
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (m Message) valid() bool {
	for _, name := range []string{m.ID, string(m.Source.Tenant), string(m.Source.Function), m.Source.Instance} {
		if name == "" || len(name) > maxName || strings.ContainsFunc(name, isSpaceOrControl) {
			return false
		}
	}
	if len(m.Body) > MaxMessage || !bytes.HasSuffix(m.Body, []byte("\n")) || !utf8.Valid(m.Body) {
		return false
	}
	for line := range strings.Lines(string(m.Body)) {
		if _, err := parseLine(line); err != nil {
			return false
		}
	}
	return true
}

func isSpaceOrControl(r rune) bool { return r <= ' ' }
