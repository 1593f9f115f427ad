// Package output handles what untrusted programs print, within bounds, and tells how they ended.
package output

import (
	"strings"
	"sync"
)

// Tail is a writer that keeps the end of what it is given.
type Tail struct {
	limit int

	mu   sync.Mutex
	data []byte
	cut  bool
}

// NewTail returns a Tail that keeps limit bytes.
func NewTail(limit int) *Tail { return &Tail{limit: limit} }

func (t *Tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.data = append(t.data, p...); len(t.data) > t.limit {
		t.data, t.cut = append(t.data[:0], t.data[len(t.data)-t.limit:]...), true
	}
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
