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
	// An answer of up to smallAnswer bytes takes no more memory than a streamed call does, and reserves none.
	smallAnswer = 32 << 10
	// mediumAnswer is the size of the first buffer for a larger answer whose length is not known.
	mediumAnswer = 512 << 10
	// answerTimeout is how long a larger answer waits for memory. It is long, since the function has already run.
	answerTimeout = 20 * time.Second
)

// collector wraps the router for one call, and keeps the body of the function's answer within the memory share of the
// request's tenant. While the share is full it stops reading, so the answer waits at the function. The router's own
// refusals pass through.
type collector struct {
	http.ResponseWriter
	request *request
	limit   int
	// reserved is how many bytes have been reserved for the body. It is 0 while the body is small.
	reserved  int
	truncated bool
	err       error

	// mu guards body, which is dropped as soon as the request is cancelled, though the call may take longer to end.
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
	if size := len(c.body) + len(kept); size > smallAnswer && (c.reserved == 0 || size > cap(c.body)) {
		c.err = c.growLocked(size)
	}
	if c.err != nil {
		return 0, c.err
	}
	c.body = append(c.body, kept...)
	return len(p), nil
}

// growLocked enlarges the buffer to at least size bytes. It reserves at once all that the answer can need, because
// answers that each held a part of the share could wait for one another.
func (c *collector) growLocked(size int) error {
	length, _ := strconv.Atoi(c.Header().Get("Content-Length"))
	if c.reserved == 0 {
		c.reserved = min(cmp.Or(max(length, 0), c.limit), c.limit)
		if err := c.request.reserveWithin(int64(c.reserved), answerTimeout); err != nil {
			// The refusal has no Retry-After, since sending the request again would run the function again.
			return apierror.New(http.StatusTooManyRequests,
				"the function ran, but its answer was dropped: "+
					"the tenant's share of the console's memory is in use; call it through /fn/, which streams")
		}
	}
	capacity := c.reserved
	if length <= 0 && size <= mediumAnswer {
		capacity = min(capacity, mediumAnswer)
	}
	c.body = append(make([]byte, 0, max(capacity, size)), c.body...)
	return nil
}

// take returns the body, and lets go of it. A truncated body of text is cut back to its last whole character.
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
