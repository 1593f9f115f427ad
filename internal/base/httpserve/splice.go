package httpserve

import (
	"io"

	"github.com/tenon-faas/tenon/internal/base/socket"
)

// ReadFrom is what a response's ReadFrom calls for a body of known length. It sends a [socket.Pipe] with no copy.
func (c *client) ReadFrom(source io.Reader) (sent int64, err error) {
	pipe, ok := source.(*socket.Pipe)
	if !ok || !socket.CanSplice(c.Conn) {
		return io.Copy(struct{ io.Writer }{c}, source)
	}
	for pipe.Len() > 0 && err == nil {
		var n int
		c.writes.Add(1)
		n, err = pipe.SpliceTo(c.Conn)
		c.writes.Add(1)
		sent += int64(n)
	}
	return sent, err
}
