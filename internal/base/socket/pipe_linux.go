package socket

import (
	"errors"
	"io"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// Pipe moves bytes from one socket to another inside the kernel, which hands on their pages instead of copying them.
// It is filled and emptied in turn, by one goroutine.
type Pipe struct {
	readEnd, writeEnd int
	// held is how many bytes are in the pipe.
	held int
}

// NewPipe returns an empty Pipe with room for size bytes, which must be closed.
func NewPipe(size int) (*Pipe, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return nil, os.NewSyscallError("pipe2", err)
	}
	p := &Pipe{readEnd: ends[0], writeEnd: ends[1]}
	if _, err := unix.FcntlInt(uintptr(p.writeEnd), unix.F_SETPIPE_SZ, size); err != nil {
		return nil, errors.Join(os.NewSyscallError("fcntl", err), p.Close())
	}
	return p, nil
}

// CanSplice reports whether a Pipe can take bytes from conn, or give bytes to it. That holds only for the result of
// [Direct]: any other connection may encrypt or frame what it carries.
func CanSplice(conn net.Conn) bool {
	_, ok := conn.(*direct)
	return ok
}

// Fill is like a Read of up to limit bytes from conn, into the pipe. The pipe must be empty.
func (p *Pipe) Fill(conn net.Conn, limit int) (n int, err error) {
	d, ok := conn.(*direct)
	if !ok {
		return 0, errors.ErrUnsupported
	}
	var errno unix.Errno
	err = d.raw.Read(func(fd uintptr) bool {
		n, errno = splice(int(fd), p.writeEnd, limit)
		return errno != unix.EAGAIN
	})
	p.held += n
	if err = d.opError("read", err, unlessWaiting(errno)); err == nil && n == 0 {
		err = io.EOF
	}
	return n, err
}

// SpliceTo waits until conn takes some of the pipe's bytes, and returns how many. The pipe must not be empty.
func (p *Pipe) SpliceTo(conn net.Conn) (n int, err error) {
	d, ok := conn.(*direct)
	if !ok {
		return 0, errors.ErrUnsupported
	}
	var errno unix.Errno
	err = d.raw.Write(func(fd uintptr) bool {
		n, errno = splice(p.readEnd, int(fd), p.held)
		return errno != unix.EAGAIN
	})
	p.held -= n
	if err = d.opError("write", err, unlessWaiting(errno)); err == nil && n == 0 {
		err = io.ErrShortWrite
	}
	return n, err
}

// Len returns how many bytes the pipe holds.
func (p *Pipe) Len() int { return p.held }

// Read copies bytes out of the pipe. It returns io.EOF when the pipe is empty.
func (p *Pipe) Read(buffer []byte) (int, error) {
	if p.held == 0 {
		return 0, io.EOF
	}
	n, err := unix.Read(p.readEnd, buffer)
	if err != nil {
		return 0, os.NewSyscallError("read", err)
	}
	p.held -= n
	return n, nil
}

// Close drops what the pipe still holds.
func (p *Pipe) Close() error { return errors.Join(unix.Close(p.readEnd), unix.Close(p.writeEnd)) }

func splice(from, to, limit int) (int, unix.Errno) {
	for {
		n, err := unix.Splice(from, nil, to, nil, limit, unix.SPLICE_F_NONBLOCK)
		if errno, _ := errors.AsType[unix.Errno](err); errno != unix.EINTR {
			return max(0, int(n)), errno
		}
	}
}

// unlessWaiting drops EAGAIN, which is left over when a deadline or a Close has ended the wait for the socket.
func unlessWaiting(errno unix.Errno) unix.Errno {
	if errno == unix.EAGAIN {
		return 0
	}
	return errno
}
