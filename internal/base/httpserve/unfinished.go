package httpserve

import (
	"bytes"
	"cmp"
	"maps"
	"net"
	"net/http"
	"slices"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"

	"golang.org/x/sys/unix"
)

// A request that has not arrived whole belongs to no tenant yet, or to one that its sender only names. So these
// share one budget, and the oldest give way: a caller who sends a request at once is never among them.
const (
	// ordinaryRequest is the size up to which one is not counted. The number of connections bounds those.
	ordinaryRequest = 8 << 10
	// maxUnfinished is the memory that the larger ones may hold in all.
	maxUnfinished = 32 << 20
	// unfinishedStep is how much may be added between two looks at the sum.
	unfinishedStep = 2 << 20
	// lineOverhead is about what a parsed header costs beside its text.
	lineOverhead = 100
	// readAhead is the size of a server's read buffer.
	readAhead = 4 << 10
	// maxUnsent is how much of an answer the kernel holds for a caller that does not read.
	maxUnsent = 128 << 10
)

// Expect says that size bytes have been set aside for r's body, which is still to come. They count for as long as the
// server is [Waiting] for it. It does nothing on other listeners.
func Expect(r *http.Request, size int64) {
	if conn, ok := r.Context().Value(clientKey{}).(*client); ok {
		conn.grow(size)
	}
}

// Read counts the head of a request, and refuses one with too many lines before the server has parsed them.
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
	if n > 1 && n <= readAhead { // one byte is net/http's watch for a caller that hangs up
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

// beginRequest starts the count anew. The last read may have brought some of this request with the one before.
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
	if added > l.trimmedAt.Load()+unfinishedStep { // all who get here wait, so a flood cannot outrun the trimming
		l.trimUnfinished(added)
	}
}

// trimUnfinished closes the connections with the oldest large requests, until the others fit the budget.
func (l *publicListener) trimUnfinished(added int64) {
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
	for _, c := range slices.SortedFunc(maps.Keys(since), func(a, b *client) int { return cmp.Compare(since[a], since[b]) }) {
		held -= c.requestSize.Load()
		delete(l.conns, c)
		c.trimmed.Store(true)
		go func() { _ = c.Conn.Close() }() // which waits for the connection's reader
		if held <= maxUnfinished {
			return
		}
	}
}

// limitUnsent keeps the kernel from taking megabytes of an answer that is not read. Data on its way does not count,
// so a distant caller is not slowed down.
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
