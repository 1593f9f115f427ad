package socket

import (
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"unsafe"
)

// bulkSize is the size from which a transfer goes through package net. That wakes the scheduler's monitor thread, which
// is needed to preempt a goroutine that streams without ever having to wait.
const bulkSize = 2048

// Direct returns conn with cheaper short reads and writes. It returns conn unchanged if that is not a socket. Of conn's
// methods, the result has only CloseWrite and those of net.Conn and syscall.Conn.
func Direct(conn net.Conn) net.Conn {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return conn
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return conn
	}
	d := &direct{Conn: conn, raw: raw}
	d.reading.try = d.reading.receive
	d.writing.try = d.writing.send
	return d
}

type direct struct {
	net.Conn
	raw              syscall.RawConn
	reading, writing transfer
}

// transfer is the state of the current read, or of the current write. A connection reuses it, so that no transfer
// allocates.
type transfer struct {
	// try is the method value receive or send, made once. It reports false if the socket is not ready.
	try func(fd uintptr) (over bool)

	// mu is held for a whole Read or Write, and guards the fields below.
	mu   sync.Mutex
	data []byte
	// done counts the bytes moved. Read goes by the last read's count to guess whether the next is large.
	done  int
	errno syscall.Errno
}

func (d *direct) SyscallConn() (syscall.RawConn, error) { return d.raw, nil }

func (d *direct) CloseWrite() error { return CloseWrite(d.Conn) }

func (d *direct) Read(p []byte) (int, error) {
	t := &d.reading
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(p) == 0 || t.done >= bulkSize {
		n, err := d.Conn.Read(p)
		t.done = n
		return n, err
	}
	t.resetLocked(p)
	err := d.raw.Read(t.try)
	err = d.opError("read", err, t.errno)
	t.data = nil
	if err == nil && t.done == 0 {
		err = io.EOF
	}
	return t.done, err
}

func (d *direct) Write(p []byte) (int, error) {
	t := &d.writing
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(p) == 0 || len(p) >= bulkSize {
		return d.Conn.Write(p)
	}
	t.resetLocked(p)
	err := d.raw.Write(t.try)
	err = d.opError("write", err, t.errno)
	t.data = nil
	return t.done, err
}

// opError returns the error of a transfer in the form that package net would give it.
func (d *direct) opError(op string, err error, errno syscall.Errno) error {
	if errno != 0 {
		return &net.OpError{
			Op: op, Net: d.LocalAddr().Network(), Source: d.LocalAddr(), Addr: d.RemoteAddr(),
			Err: os.NewSyscallError(op, errno),
		}
	}
	if failed, ok := err.(*net.OpError); ok { //nolint:errorlint // it is RawConn's own, not wrapped
		failed.Op = op // net/http takes a failed "read" for a client that has gone
	}
	return err
}

func (t *transfer) resetLocked(data []byte) {
	t.data = data
	t.done = 0
	t.errno = 0
}

func (t *transfer) receive(fd uintptr) bool {
	return t.syscallOnce(syscall.SYS_READ, fd)
}

func (t *transfer) send(fd uintptr) bool {
	for t.done < len(t.data) && t.errno == 0 {
		if !t.syscallOnce(syscall.SYS_WRITE, fd) {
			return false
		}
	}
	return true
}

// syscallOnce makes one read or write system call, and reports false if the socket is not ready. The call cannot block,
// since package net has made the socket non-blocking.
func (t *transfer) syscallOnce(call, fd uintptr) bool {
	for {
		rest := t.data[t.done:]
		n, _, errno := syscall.RawSyscall(call, fd, uintptr(unsafe.Pointer(&rest[0])), uintptr(len(rest)))
		switch errno {
		case syscall.EINTR:
			continue
		case syscall.EAGAIN:
			return false
		case 0:
			t.done += int(n)
		}
		t.errno = errno
		return true
	}
}

func wouldBlock(fd uintptr) bool {
	var first byte
	_, _, errno := syscall.RawSyscall(syscall.SYS_READ, fd, uintptr(unsafe.Pointer(&first)), 1)
	return errno == syscall.EAGAIN
}
