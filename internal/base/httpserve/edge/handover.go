package edge

import (
	"net"
	"sync"

	"github.com/tenon-faas/tenon/internal/base/socket"
)

// handover is the listener of the http.Server.
type handover struct {
	addr   net.Addr
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newHandover(addr net.Addr) *handover {
	return &handover{addr: addr, conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (h *handover) give(c net.Conn, read []byte) {
	select {
	case h.conns <- &begun{c, read}:
	case <-h.closed:
		_ = c.Close()
	}
}

func (h *handover) Accept() (net.Conn, error) {
	select {
	case c := <-h.conns:
		return c, nil
	case <-h.closed:
		return nil, net.ErrClosed
	}
}

func (h *handover) Close() error {
	h.once.Do(func() { close(h.closed) })
	return nil
}

func (h *handover) Addr() net.Addr { return h.addr }

// begun is a connection with its first bytes put back.
type begun struct {
	net.Conn
	unread []byte
}

func (b *begun) Read(p []byte) (int, error) {
	if len(b.unread) == 0 {
		return b.Conn.Read(p)
	}
	n := copy(p, b.unread)
	b.unread = b.unread[n:]
	return n, nil
}

// CloseWrite lets net/http end an answer before it resets a caller that is still sending.
func (b *begun) CloseWrite() error { return socket.CloseWrite(b.Conn) }
