// Package output handles what untrusted programs print, and describes how they exited. However much a program prints,
// the memory and the log space that it takes stay bounded.
package output

import (
	"strings"
	"sync"
)

// Tail is a writer that keeps only the last bytes written to it.
type Tail struct {
	limit int

	// mu guards data, and cut, which is set once something has been dropped.
	mu   sync.Mutex
	data []byte
	cut  bool
}

// NewTail returns a Tail that keeps limit bytes.
func NewTail(limit int) *Tail { return &Tail{limit: limit} }

func (t *Tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	kept := p[max(0, len(p)-t.limit):]
	dropped := max(0, len(t.data)+len(kept)-t.limit)
	if dropped > 0 || len(kept) < len(p) {
		t.data = append(t.data[:0], t.data[dropped:]...)
		t.cut = true
	}
	t.data = append(t.data, kept...)
	return len(p), nil
}

// String returns what was kept, as valid text.
func (t *Tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	text := strings.TrimSpace(strings.ToValidUTF8(string(t.data), "?"))
	if t.cut {
		return "[…] " + text
	}
	return text
}
