package socket

import (
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"unsafe"
)

// bulk is the size from which a transfer goes the usual way. That wakes the monitor,
// which is also what preempts a goroutine that streams without ever having to wait.
const bulk = 2048

// Direct returns conn with cheaper short reads and writes, or as it is if it is no socket.
// Of conn's methods, the result has only CloseWrite and those of net.Conn and syscall.Conn.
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
	d.reading.try, d.writing.try = d.reading.receive, d.writing.send
	return d
}

type direct struct {
	net.Conn
	raw              syscall.RawConn
	reading, writing transfer
}

// transfer is the one under way in one direction. It is kept, with try, so that none allocates.
type transfer struct {
	mu    sync.Mutex
	try   func(fd uintptr) (over bool)
	data  []byte
	done  int
	errno syscall.Errno
}

func (d *direct) SyscallConn() (syscall.RawConn, error) { return d.raw, nil }

func (d *direct) CloseWrite() error { return CloseWrite(d.Conn) }

func (d *direct) Read(p []byte) (int, error) {
	t := &d.reading
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(p) == 0 || t.done >= bulk {
		n, err := d.Conn.Read(p)
		t.done = n
		return n, err
	}
	t.data, t.done, t.errno = p, 0, 0
	err := d.failure("read", d.raw.Read(t.try), t.errno)
	if t.data = nil; err == nil && t.done == 0 {
		err = io.EOF
	}
	return t.done, err
}

func (d *direct) Write(p []byte) (int, error) {
	t := &d.writing
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(p) == 0 || len(p) >= bulk {
		return d.Conn.Write(p)
	}
	t.data, t.done, t.errno = p, 0, 0
	err := d.failure("write", d.raw.Write(t.try), t.errno)
	t.data = nil
	return t.done, err
}

// failure has the form of package net's.
func (d *direct) failure(op string, err error, errno syscall.Errno) error {
	if errno != 0 {
		return &net.OpError{Op: op, Net: d.LocalAddr().Network(), Source: d.LocalAddr(), Addr: d.RemoteAddr(), Err: os.NewSyscallError(op, errno)}
	}
	if failed, ok := err.(*net.OpError); ok { //nolint:errorlint // it is RawConn's own, not wrapped
		failed.Op = op // net/http takes a failed "read" for a client that has gone
	}
	return err
}

func (t *transfer) receive(fd uintptr) bool {
	return t.move(syscall.SYS_READ, fd)
}

func (t *transfer) send(fd uintptr) bool {
	for t.done < len(t.data) && t.errno == 0 {
		if !t.move(syscall.SYS_WRITE, fd) {
			return false
		}
	}
	return true
}

// move reports false if the socket is not ready. Package net has made it one that never blocks.
func (t *transfer) move(call, fd uintptr) bool {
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

func wouldWait(fd uintptr) bool {
	var first byte
	_, _, errno := syscall.RawSyscall(syscall.SYS_READ, fd, uintptr(unsafe.Pointer(&first)), 1)
	return errno == syscall.EAGAIN
}
