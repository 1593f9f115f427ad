package output

import (
	"errors"
	"io"
	"os"
	"sync"
	"syscall"
	"time"
)

const (
	// readSize is the capacity of a pipe on Linux, so one read empties it.
	readSize = 64 << 10
	// A pipe is busy once it has had busyReads reads with less than busyGap between them. Its output then gathers for
	// gatherTime before each read. A few lines in a row are not delayed, so they keep their order across two pipes.
	busyReads           = 32
	busyGap, gatherTime = 10 * time.Millisecond, 2 * time.Millisecond
)

// Copier passes on what programs write to pipes. Its pipes share their buffers, so an idle pipe holds none. The zero
// value is ready to use.
type Copier struct{ buffers sync.Pool }

// Copy writes what arrives in pipe to w, until the pipe ends or its read deadline passes, or a write fails. The pipe
// must be non-blocking, as the reading end of [os.Pipe] is.
func (c *Copier) Copy(w io.Writer, pipe *os.File) error {
	raw, err := pipe.SyscallConn()
	if err != nil {
		return err
	}
	var (
		buffer  *[readSize]byte
		n       int
		readErr error
		pace    pacer
	)
	tryRead := func(fd uintptr) (over bool) {
		buffer = c.takeBuffer()
		n, readErr = syscall.Read(int(fd), buffer[:])
		if n <= 0 {
			c.buffers.Put(buffer)
			buffer = nil
		}
		return !errors.Is(readErr, syscall.EAGAIN)
	}
	for {
		if err := raw.Read(tryRead); err != nil {
			return err
		}
		if errors.Is(readErr, syscall.EINTR) {
			continue
		}
		if n <= 0 {
			return readErr
		}
		_, err := w.Write(buffer[:n])
		c.buffers.Put(buffer)
		buffer = nil
		if err != nil {
			return err
		}
		time.Sleep(pace.pauseAfter(n, time.Now()))
	}
}

func (c *Copier) takeBuffer() *[readSize]byte {
	if buffer, ok := c.buffers.Get().(*[readSize]byte); ok {
		return buffer
	}
	return new([readSize]byte)
}

// pacer spaces the reads of a busy pipe, so that a line does not cost a wake-up and two system calls of its own.
type pacer struct {
	last time.Time
	// streak counts the reads that have followed each other closely.
	streak int
}

// pauseAfter returns how long to wait after a read of n bytes. A pipe that fills fast is read again at once, since a
// full pipe blocks its program.
func (p *pacer) pauseAfter(n int, now time.Time) time.Duration {
	if now.Sub(p.last) >= busyGap {
		p.streak = 0
	}
	p.last = now
	p.streak++
	if p.streak < busyReads || n >= readSize/2 {
		return 0
	}
	return gatherTime
}
