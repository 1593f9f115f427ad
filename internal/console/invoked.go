package console

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/call/invoke"
)

const (
	// An answer of up to smallAnswer takes no more memory than a call that is streamed, and reserves none.
	smallAnswer = 32 << 10
	// mediumAnswer is the first buffer of a larger one whose length is not known.
	mediumAnswer = 512 << 10
	// answerTimeout is how long a larger one waits for memory. It is long, since the function has run by then.
	answerTimeout = 20 * time.Second
)

// collector is a router that keeps the body of a function's answer, within the memory of the request's tenant.
// While there is no room, the answer waits at the function. Refusals pass through.
type collector struct {
	http.ResponseWriter
	request *request
	limit   int
	// room is what has been reserved for the body, or 0 while that is small.
	room      int
	truncated bool
	err       error

	// mu guards body, which is dropped as soon as the request is cancelled. The call itself may take longer to end.
	mu   sync.Mutex
	body []byte
}

// ServeCall implements [invoke.Router].
func (c *collector) ServeCall(w http.ResponseWriter, r *http.Request, target invoke.Target) {
	c.ResponseWriter = w
	stop := context.AfterFunc(r.Context(), func() { c.take() })
	defer stop()
	c.request.server.Router.ServeCall(c, r, target)
}

func (c *collector) Unwrap() http.ResponseWriter { return c.ResponseWriter }

func (c *collector) Write(p []byte) (int, error) {
	if c.Header().Get(invoke.RefusedHeader) != "" {
		return c.ResponseWriter.Write(p)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.request.Context().Err(); err != nil {
		return 0, err
	}
	kept := p[:min(len(p), c.limit-len(c.body))]
	c.truncated = c.truncated || len(kept) < len(p)
	if size := len(c.body) + len(kept); size > smallAnswer && (c.room == 0 || size > cap(c.body)) {
		c.err = c.growLocked(size)
	}
	if c.err != nil {
		return 0, c.err
	}
	c.body = append(c.body, kept...)
	return len(p), nil
}

// growLocked makes room for size bytes. It reserves at once all that the answer can need,
// or answers that each held a part could wait for one another.
func (c *collector) growLocked(size int) error {
	length, _ := strconv.Atoi(c.Header().Get("Content-Length"))
	if c.room == 0 {
		c.room = min(cmp.Or(max(length, 0), c.limit), c.limit)
		if err := c.request.reserveWithin(int64(c.room), answerTimeout); err != nil {
			// With no Retry-After, since sending it again would run the function again.
			return apierror.New(http.StatusTooManyRequests,
				"the function ran, but its answer was dropped: the tenant's share of the console's memory is in use; call it through /fn/, which streams")
		}
	}
	capacity := c.room
	if length <= 0 && size <= mediumAnswer {
		capacity = min(capacity, mediumAnswer)
	}
	c.body = append(make([]byte, 0, max(capacity, size)), c.body...)
	return nil
}

// take returns the body, and no longer holds it. One that was cut ends with a whole character.
func (c *collector) take() []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	body := c.body
	c.body = nil
	if !c.truncated {
		return body
	}
	for end := len(body); end > max(len(body)-utf8.UTFMax, 0); end-- {
		if utf8.Valid(body[:end]) {
			return body[:end]
		}
	}
	return body
}
