package router

import (
	"errors"
	"io"
	"net/http"

	"github.com/tenon-faas/tenon/internal/base/socket"
)

const (
	// longAnswer is the length from which splicing an answer saves more than its pipe costs.
	longAnswer = 128 << 10
	// maxSplice is the most that a call's pipe holds.
	maxSplice = 256 << 10
	// Fewer bytes than minSplice are copied. A pipe has 64 pieces, each of which keeps its whole page in memory until
	// the caller has read it, so a function could otherwise hold a page for every byte that it sends.
	minSplice = maxSplice / 8
)

// pipeFor returns a pipe to splice the answer's body through, or nil if the body is to be copied.
func (c *call) pipeFor(response *http.Response) *socket.Pipe {
	if response.ContentLength < longAnswer || !c.exchange.CanSplice() {
		return nil
	}
	if _, ok := c.w.(io.ReaderFrom); !ok || !c.reserveSpareMemory(maxSplice) {
		return nil
	}
	pipe, _ := socket.NewPipe(maxSplice) // it is nil if descriptors or the memory for pipes have run out
	return pipe
}

// spliceBody passes on the answer's body, all but its first bytes without a copy.
func (c *call) spliceBody(pipe *socket.Pipe) error {
	if err := c.copyAndFlush(io.LimitReader(c.exchange, int64(c.exchange.Buffered()))); err != nil {
		return err
	}
	for {
		n, readErr := c.exchange.Splice(pipe, maxSplice)
		var err error
		if n >= minSplice {
			_, err = c.w.(io.ReaderFrom).ReadFrom(pipe)
		} else if n > 0 {
			err = c.copyAndFlush(pipe)
		}
		switch {
		case err != nil, errors.Is(readErr, io.EOF):
			return err
		case readErr != nil:
			return readErr
		}
	}
}

func (c *call) copyAndFlush(source io.Reader) error {
	if err := c.copyBody(source); err != nil {
		return err
	}
	return http.NewResponseController(c.w).Flush()
}
