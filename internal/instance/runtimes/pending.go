package runtimes

import (
	"bytes"
	"encoding/json"
	"errors"
	"sync"
	"syscall"
	"time"
)

// These bound what a runtime's writes cost Tenon. A runtime that writes faster than they are read waits in its write.
const (
	// maxPendingLine is the longest line that can say that work is pending.
	maxPendingLine = 64
	// pendingReadSize is more than a socket holds of lines that are written one by one.
	pendingReadSize = 8 << 10
	// pendingReadPause follows each read, and floodPause follows a read that has filled its buffer.
	pendingReadPause = 5 * time.Millisecond
	floodPause       = 100 * time.Millisecond
)

// pendingLines follows what a runtime says of its waitUntil work. Only the last whole line counts.
type pendingLines struct {
	pending bool
	// line is the start of the next line. It is cut off after maxPendingLine+1 bytes.
	line []byte
}

func (p *pendingLines) feed(data []byte) {
	end := bytes.LastIndexByte(data, '\n')
	if end >= 0 {
		previous := bytes.LastIndexByte(data[:end], '\n')
		if previous >= 0 {
			p.line = p.line[:0]
		}
		p.extendLine(data[previous+1 : end])
		var said struct{ Pending bool }
		p.pending = len(p.line) <= maxPendingLine && json.Unmarshal(p.line, &said) == nil && said.Pending
		p.line = p.line[:0]
	}
	p.extendLine(data[end+1:])
}

func (p *pendingLines) extendLine(data []byte) {
	room := maxPendingLine + 1 - len(p.line)
	p.line = append(p.line, data[:min(len(data), room)]...)
}

// pendingReader reads the control socket of a runtime that is loaded.
type pendingReader struct {
	socket syscall.RawConn

	// mu guards the fields below, and is held during a read, which never waits.
	mu    sync.Mutex
	lines pendingLines
	// ended is set once the runtime has closed its end.
	ended bool
}

// run keeps the socket from filling up, until either end is closed.
func (r *pendingReader) run() {
	for {
		var n int
		var ended bool
		err := r.socket.Read(func(fd uintptr) bool {
			n, ended = r.read(fd)
			return n > 0 || ended
		})
		switch {
		case err != nil || ended:
			return
		case n == pendingReadSize:
			time.Sleep(floodPause)
		default:
			time.Sleep(pendingReadPause)
		}
	}
}

// pending first reads what has arrived, so that it knows of all work that was registered before an answer.
func (r *pendingReader) pending() bool {
	err := r.socket.Control(func(fd uintptr) { r.read(fd) })
	r.mu.Lock()
	defer r.mu.Unlock()
	return err == nil && !r.ended && r.lines.pending
}

func (r *pendingReader) read(fd uintptr) (n int, ended bool) {
	var buffer [pendingReadSize]byte
	r.mu.Lock()
	defer r.mu.Unlock()
	n, err := syscall.Read(int(fd), buffer[:])
	if n > 0 {
		r.lines.feed(buffer[:n])
	} else if !errors.Is(err, syscall.EAGAIN) {
		r.ended = true
	}
	return max(n, 0), r.ended
}
