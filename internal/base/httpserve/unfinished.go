package httpserve

import (
	"bytes"
	"net"
	"net/http"

	"golang.org/x/sys/unix"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
)

// A request that has not arrived in full cannot be charged to a tenant: it names none yet, or one that its sender is
// free to choose. So all unfinished requests share one memory budget, and the oldest are evicted when it is exceeded. A
// caller that sends its request without delay is never among the oldest.
const (
	// ordinaryRequest is the size up to which a request is not counted. The limit on connections bounds those.
	ordinaryRequest = 8 << 10
	// maxUnfinished is the memory that the larger requests may hold together.
	maxUnfinished = 32 << 20
	// unfinishedStep is how many bytes may be added between two checks of the budget.
	unfinishedStep = 2 << 20
	// lineOverhead is about what a parsed header costs beside its text.
	lineOverhead = 100
	// readAhead is the size of a server's read buffer.
	readAhead = 4 << 10
	// maxUnsent is how much of a response the kernel buffers for a caller that does not read.
	maxUnsent = 128 << 10
)

// ReserveBody records that the handler has allocated size bytes for r's body, which is still to come. They count
// against the budget for as long as the handler is waiting, as set by [SetWaiting]. The call has an effect only on a
// listener that [Clients] or [Group] guards.
func ReserveBody(r *http.Request, size int64) {
	if conn, ok := r.Context().Value(clientKey{}).(*client); ok {
		conn.grow(size)
	}
}

// Read counts the lines and the size of a request's head. It refuses a head with too many lines before the server has
// parsed them.
func (c *client) Read(p []byte) (int, error) {
	if c.head.exceeded() {
		return 0, errTooManyLines
	}
	n, err := c.Conn.Read(p)
	inHead := c.inHead.Load()
	c.head.scan(p[:n], inHead)
	if c.head.exceeded() {
		c.refuseHead(p)
		return 0, errTooManyLines
	}
	if n > 1 && n <= readAhead { // net/http reads a single byte only to notice a caller that hangs up
		c.lastRead.Store(sizeOf(p[:n]))
	}
	if inHead {
		c.grow(sizeOf(p[:n]))
	}
	if c.trimmed.Load() {
		return 0, net.ErrClosed
	}
	return n, err
}

// sizeOf returns the memory that text takes if it is parsed as headers.
func sizeOf(text []byte) int64 {
	return int64(len(text) + lineOverhead*bytes.Count(text, []byte("\n")))
}

// beginRequest resets the size for the connection's next request. The last read of the previous request may have
// brought a part of this one, so that read counts.
func (c *client) beginRequest() {
	c.requestSize.Store(0)
	if size := c.lastRead.Load(); size > ordinaryRequest {
		c.grow(size)
	}
}

// grow adds to the memory that the connection's current request holds.
func (c *client) grow(size int64) {
	total := c.requestSize.Add(size)
	if total <= ordinaryRequest {
		return
	}
	l := c.listener
	first := total-size <= ordinaryRequest
	if first {
		size = total
	}
	added := l.added.Add(size)
	if first {
		c.largeSince.Store(added)
	}
	// Every reader that gets here waits for the lock, so a flood cannot outrun the trimming.
	if added > l.trimmedAt.Load()+unfinishedStep {
		l.trimUnfinished(added)
	}
}

// trimUnfinished closes the connections with the oldest large requests, until the others fit the budget.
func (l *guardedListener) trimUnfinished(added int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if added <= l.trimmedAt.Load()+unfinishedStep {
		return
	}
	defer l.trimmedAt.Store(l.added.Load())
	var held int64
	since := map[*client]int64{}
	for c := range l.conns {
		if size := c.requestSize.Load(); size > ordinaryRequest && c.waitingSince.Load() > 0 {
			held += size
			since[c] = c.largeSince.Load()
		}
	}
	if held > maxUnfinished/2 {
		lifecycle.ConserveMemory()
	}
	if held <= maxUnfinished {
		return
	}
	for _, c := range oldestFirst(since) {
		held -= c.requestSize.Load()
		delete(l.conns, c)
		c.trimmed.Store(true)
		go func() { _ = c.Conn.Close() }() // Close waits for the reader, which may be waiting for l.mu
		if held <= maxUnfinished {
			return
		}
	}
}

// limitUnsent keeps the kernel from buffering megabytes of a response that is not read. Data in flight does not count
// against the limit, so a distant caller is not slowed down.
func limitUnsent(conn net.Conn) {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return
	}
	if raw, err := tcp.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // a kernel without the option keeps its own limit
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsent)
		})
	}
}
