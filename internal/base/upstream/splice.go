package upstream

import (
	"bufio"
	"errors"
	"io"

	"github.com/tenon-faas/tenon/internal/base/socket"
)

// sizedBody is a body of known length. Unlike that of net/http, it lets bytes be taken from the socket below it.
type sizedBody struct {
	in   *bufio.Reader
	left int64
}

func (b *sizedBody) Read(p []byte) (int, error) {
	if b.left == 0 {
		return 0, io.EOF
	}
	return b.took(b.in.Read(p[:min(int64(len(p)), b.left)]))
}

// took counts the result of a read, and returns it with io.EOF exactly at the body's end.
func (b *sizedBody) took(n int, err error) (int, error) {
	b.left -= int64(n)
	switch {
	case b.left == 0:
		err = io.EOF
	case errors.Is(err, io.EOF):
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

// CanSplice reports whether the answer's body can be read with Splice. It can if its length is known, it has not
// arrived with its head, and the connection is a plain socket.
func (x *Exchange) CanSplice() bool { return x.sized != nil }

// Buffered returns how many bytes have come with the answer's head. Read must take them before the first Splice.
func (x *Exchange) Buffered() int { return x.conn.in.Buffered() }

// Splice is like a Read of up to limit bytes, into an empty pipe.
func (x *Exchange) Splice(pipe *socket.Pipe, limit int) (int, error) {
	x.beginRead()
	n, err := x.sized.took(pipe.Fill(x.conn.Conn, int(min(int64(limit), x.sized.left))))
	if x.abandoned.Load() {
		n, err = 0, x.awaitReaction(make([]byte, 32<<10), err)
	}
	x.endRead(n, err)
	return n, err
}
