package link

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/tenon-faas/tenon/internal/base/pki"
	"github.com/tenon-faas/tenon/internal/base/upstream"
)

// A router sends frames: a kind, flags, and a number.
const (
	// FrameCall begins a call. Its number is the instance's limit on concurrent calls.
	FrameCall = 'C'
	// FrameData is followed by a part of the call's HTTP request. Its number is the length of that part.
	FrameData = 'D'
	// FrameReserve asks the agent to reserve the next free slot. Its number is the limit, as for FrameCall.
	FrameReserve = 'T'
	// FrameHung reports that the current call has timed out. The agent then admits no more calls.
	FrameHung = 'H'

	// FrameSize is the length of a frame.
	FrameSize = 6
)

// The flags of a call.
const (
	// FlagHead marks a call whose answer has no body.
	FlagHead = 1 << iota
	// FlagAsk makes the agent confirm with Admitted before the router sends any data. It is for a body that cannot be
	// sent twice.
	FlagAsk
	// FlagReserved makes the call use the slot that was reserved for it.
	FlagReserved
	// FlagOnce closes the agent to every later call.
	FlagOnce
)

// An agent answers with a status of one byte. No function can forge the status, since it precedes the function's bytes.
const (
	// Answer is followed by the runtime's HTTP response, as it is.
	Answer = 'A'
	// Admitted grants FlagAsk or FrameReserve.
	Admitted = 'K'
	// Full and Gone mean that nothing of the call has reached the runtime.
	Full = 'F'
	Gone = 'G'
	// Lost means that the runtime ended during the call.
	Lost = 'L'
)

// The refusals of an agent.
var (
	ErrFull = fmt.Errorf("%w: the instance has all the calls it may", upstream.ErrRefused)
	ErrGone = fmt.Errorf("%w: the instance takes no more calls", upstream.ErrRefused)
)

// ErrLost is the error for the status Lost.
var ErrLost = errors.New("the runtime ended during the call")

const hungReportTimeout = 100 * time.Millisecond

// Frame is the header of each message that a router sends.
type Frame struct {
	Kind, Flags byte
	Number      uint32
}

func (f Frame) append(to []byte) []byte {
	return binary.BigEndian.AppendUint32(append(to, f.Kind, f.Flags), f.Number)
}

// ParseFrame reads FrameSize bytes.
func ParseFrame(b []byte) Frame {
	return Frame{Kind: b[0], Flags: b[1], Number: binary.BigEndian.Uint32(b[2:])}
}

// Conn is a router's connection to an agent. After Begin, it reads and writes plain HTTP.
type Conn struct {
	*tls.Conn
	// out holds the FrameCall that is sent together with the next Write. It is also Write's buffer.
	out []byte
	// awaiting is set until the first byte of the agent's answer has been read.
	awaiting bool
}

// Dial opens a router's connection.
func (e Endpoint) Dial(id *pki.Identity) (net.Conn, error) {
	conn, err := e.dial(context.Background(), id)
	if err != nil {
		return nil, err
	}
	return &Conn{Conn: conn}, nil
}

// Begin starts a call to an instance that may run limit calls at once. With FlagAsk it returns the agent's refusal, if
// any; otherwise the first Read does.
func (c *Conn) Begin(limit int, flags byte) error {
	frame := Frame{FrameCall, flags, uint32(limit)}
	c.awaiting = true
	if flags&FlagAsk != 0 {
		return c.ask(frame)
	}
	c.out = frame.append(c.out[:0])
	return nil
}

// AwaitSlot returns once the agent has reserved a slot. The call that uses it must have [FlagReserved].
func (c *Conn) AwaitSlot(limit int) error { return c.ask(Frame{FrameReserve, 0, uint32(limit)}) }

// ReportHung tells the agent that the current call has timed out. Call it before Close, which would otherwise give the
// call's slot to another router while the function still runs.
func (c *Conn) ReportHung() {
	_ = c.SetWriteDeadline(time.Now().Add(hungReportTimeout))
	_, _ = c.Conn.Write(Frame{Kind: FrameHung}.append(nil)) // if this fails, the controller closes the agent
}

// ask sends a frame, and waits for the agent's status.
func (c *Conn) ask(frame Frame) error {
	if _, err := c.Conn.Write(frame.append(nil)); err != nil {
		return err
	}
	var status [1]byte
	if _, err := io.ReadFull(c.Conn, status[:]); err != nil {
		return err
	}
	return expect(status[0], Admitted)
}

func expect(status, want byte) error {
	switch status {
	case want:
		return nil
	case Full:
		return ErrFull
	case Gone:
		return ErrGone
	case Lost:
		return ErrLost
	}
	return fmt.Errorf("the agent answered %q", status)
}

func (c *Conn) Write(p []byte) (int, error) {
	out := append(Frame{FrameData, 0, uint32(len(p))}.append(c.out), p...)
	c.out = out[:0]
	if _, err := c.Conn.Write(out); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (c *Conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if !c.awaiting || n == 0 {
		return n, err
	}
	c.awaiting = false
	if err := expect(p[0], Answer); err != nil {
		return 0, err
	}
	return copy(p, p[1:n]), err
}

// SyscallConn lets a pool see whether the agent has hung up.
func (c *Conn) SyscallConn() (syscall.RawConn, error) {
	return c.NetConn().(syscall.Conn).SyscallConn()
}
