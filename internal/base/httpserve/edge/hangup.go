package edge

import (
	"context"
	"sync"
	"time"
)

// hangUp is a request's context. It ends with the handler, or when the caller hangs up,
// which it watches for from the first time that anybody asks whether it has ended.
type hangUp struct {
	context.Context // the connection's, which never ends
	conn            *conn

	mu      sync.Mutex
	ended   bool
	live    context.Context
	cancel  context.CancelFunc
	watched chan struct{}
}

func (h *hangUp) Done() <-chan struct{} { return h.start().Done() }

func (h *hangUp) Err() error { return h.start().Err() }

// Value lets contexts made from this one find the live one, and so do without a goroutine.
func (h *hangUp) Value(key any) any {
	h.mu.Lock()
	ctx := h.live
	h.mu.Unlock()
	if ctx == nil {
		ctx = h.Context
	}
	return ctx.Value(key)
}

func (h *hangUp) start() context.Context {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.live != nil {
		return h.live
	}
	if h.live, h.cancel = context.WithCancel(h.Context); h.ended {
		h.cancel()
		return h.live
	}
	h.watched = make(chan struct{})
	h.conn.setReadBy(time.Time{})
	go func() {
		defer close(h.watched)
		first := make([]byte, 1)
		if n, _ := h.conn.Read(first); n == 0 {
			h.cancel()
		} else {
			h.conn.early = first
		}
	}()
	return h.live
}

// end returns once nothing reads the connection.
func (h *hangUp) end() {
	h.mu.Lock()
	watching := !h.ended && h.watched != nil
	h.ended = true
	h.mu.Unlock()
	if watching {
		h.cancel()
		h.conn.setReadBy(time.Unix(1, 0))
		<-h.watched
	}
}
