package agent

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/tenon-faas/tenon/internal/base/socket"
	"github.com/tenon-faas/tenon/internal/instance/agent/link"
)

// relay joins one connection of a router to one connection to the runtime, and carries one call at a time.
//
// Bytes are forwarded as they come, in both directions. A request is never parsed, since its
// frames say where it ends. An answer is parsed only to find its end.
//
// The lock order is callLock, then mu. The agent's and the admission's mutexes are never taken while mu is held.
type relay struct {
	agent  *Agent
	router net.Conn
	// callLock is held from a call's admission to the end of its answer. serve takes it and forwardAnswers usually
	// releases it.
	callLock chan struct{}
	// waiter is the router's last request for a slot. Only serve's goroutine uses it.
	waiter *waiter

	// mu guards the fields below.
	mu sync.Mutex
	// runtime is nil until a call needs it, and again once the connection has ended.
	runtime  net.Conn
	lastUsed time.Time
	// call is nil between calls.
	call *call
}

type call struct {
	// head is set for a HEAD request, whose answer has no body.
	head bool
	// answered is set once the call has freed its slot.
	answered bool
}

func newRelay(a *Agent, router net.Conn) *relay {
	return &relay{agent: a, router: router, callLock: make(chan struct{}, 1)}
}

// serve reads frames until the router hangs up.
func (r *relay) serve() {
	defer r.close()
	in, to := bufio.NewReader(r.router), io.Discard
	for {
		head, err := in.Peek(link.FrameSize)
		if err != nil {
			return
		}
		frame := link.ParseFrame(head)
		_, _ = in.Discard(link.FrameSize)
		switch frame.Kind {
		case link.FrameCall:
			to = r.begin(frame)
		case link.FrameReserve:
			r.waiter = &waiter{limit: int(frame.Number), notify: r.sendStatus}
			r.agent.admission.enqueue(r.waiter)
		case link.FrameHung:
			r.agent.admission.close()
		case link.FrameData:
			if to, err = copyData(to, in, int(frame.Number)); err != nil {
				return
			}
		default:
			return
		}
	}
}

// copyData copies n bytes of a request from in to the runtime, and returns the writer for the rest of the request.
// After a failed write that is io.Discard, and no error: a runtime that has stopped reading may still answer.
func copyData(to io.Writer, in *bufio.Reader, n int) (io.Writer, error) {
	for n > 0 {
		part, err := in.Peek(min(n, in.Size()))
		if err != nil {
			return to, err
		}
		if _, err := to.Write(part); err != nil {
			to = io.Discard
		}
		_, _ = in.Discard(len(part))
		n -= len(part)
	}
	return to, nil
}

func (r *relay) sendStatus(status byte) { _, _ = r.router.Write([]byte{status}) }

// begin admits or refuses a call, and returns the writer for the call's request.
func (r *relay) begin(frame link.Frame) io.Writer {
	r.callLock <- struct{}{} // the router may have read the previous answer before that call was ended here
	admission := r.agent.admission
	if status := admission.admit(int(frame.Number), frame.Flags); status != link.Admitted {
		<-r.callLock
		r.sendStatus(status)
		return io.Discard
	}
	c := &call{head: frame.Flags&link.FlagHead != 0}
	runtime, err := r.connect(c)
	if err != nil {
		r.agent.markLost(nil)
		r.end(c)
		r.sendStatus(link.Gone)
		return io.Discard
	}
	if frame.Flags&link.FlagAsk != 0 {
		r.sendStatus(link.Admitted)
	}
	return runtime
}

// connect gives the call a connection to the runtime. From then on, the connection's forwardAnswers ends the call.
func (r *relay) connect(c *call) (net.Conn, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.runtime != nil && time.Since(r.lastUsed) > r.agent.runtime.keepAlive() {
		_ = r.runtime.Close()
		r.runtime = nil
	}
	if r.runtime == nil {
		runtime, err := r.agent.runtime.dial()
		if err != nil {
			return nil, err
		}
		r.runtime = socket.Direct(runtime)
		go r.forwardAnswers(r.runtime)
	}
	r.call = c
	return r.runtime, nil
}

// end frees all that an admitted call holds.
func (r *relay) end(c *call) {
	if !c.answered {
		r.agent.admission.answered()
	}
	r.agent.admission.done()
	<-r.callLock
}

// forwardAnswers sends the router the answers that come on one connection to the runtime, until that connection ends or
// cannot be reused.
func (r *relay) forwardAnswers(runtime net.Conn) {
	defer runtime.Close()
	tee := &tee{relay: r, runtime: runtime}
	in := bufio.NewReader(tee)
	for {
		tee.call = nil
		reusable, err := skipAnswer(in, tee)
		if err == nil { // drop bytes after the answer, which the router would take for its next call's status
			tee.held = tee.held[:max(0, len(tee.held)-in.Buffered())]
		}
		err = errors.Join(err, tee.flush())
		c := r.release(runtime, err == nil && reusable && in.Buffered() == 0)
		if c != nil && tee.broken && err != nil && r.agent.checkLost() && tee.call == nil {
			r.sendStatus(link.Lost)
		}
		if c != nil {
			r.end(c)
		}
		if c != nil && (err != nil || !reusable) {
			_ = r.router.Close() // this also marks the end of an answer that states no length
		}
		if err != nil || !reusable || in.Buffered() > 0 {
			return
		}
	}
}

// release detaches the current call from the runtime's connection and returns it, or nil if there is none. Unless keep
// is set, the next call gets a new connection.
func (r *relay) release(runtime net.Conn, keep bool) *call {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.runtime != runtime {
		return nil
	}
	c := r.call
	r.call = nil
	r.lastUsed = time.Now()
	if !keep {
		r.runtime = nil
	}
	return c
}

// skipAnswer reads to the end of one answer and discards it, while tee forwards the bytes.
func skipAnswer(in *bufio.Reader, tee *tee) (reusable bool, err error) {
	if _, err := in.Peek(1); err != nil {
		return false, err
	}
	var request *http.Request
	if tee.call.head {
		request = &http.Request{Method: http.MethodHead}
	}
	for {
		response, err := http.ReadResponse(in, request) //nolint:bodyclose // the connection is closed
		switch {
		case err != nil:
			return false, err
		case response.StatusCode == http.StatusSwitchingProtocols:
			tee.answered()
			_, err := io.Copy(io.Discard, in)
			return false, err
		case response.StatusCode >= http.StatusOK:
			tee.answered()
			_, err := io.Copy(io.Discard, response.Body)
			return !response.Close, err
		}
	}
}

// tee is a reader of the runtime's connection that forwards what it reads to the router. It holds each read back until
// the next is asked for, since only then is it certain that all of the bytes belong to the answer.
type tee struct {
	relay   *relay
	runtime net.Conn
	// call is set by the first byte of its answer.
	call *call
	held []byte
	// broken is set once the runtime has hung up.
	broken bool
}

// answered frees the call's slot. That must happen while the end of the head is still held back, or the router's next
// call could find the slot taken.
func (t *tee) answered() {
	t.call.answered = true
	t.relay.agent.admission.answered()
}

func (t *tee) flush() error {
	if len(t.held) == 0 {
		return nil
	}
	_, err := t.relay.router.Write(t.held)
	t.held = t.held[:0]
	return err
}

func (t *tee) Read(p []byte) (int, error) {
	if err := t.flush(); err != nil {
		return 0, err
	}
	n, err := t.runtime.Read(p)
	if n == 0 {
		t.broken = !errors.Is(err, net.ErrClosed)
		return 0, err
	}
	if r := t.relay; t.call == nil {
		r.mu.Lock()
		if r.runtime == t.runtime {
			t.call = r.call
		}
		r.mu.Unlock()
		if t.call == nil {
			return 0, errors.New("the runtime spoke unasked")
		}
		t.held = append(t.held, link.Answer)
	}
	t.held = append(t.held, p[:n]...)
	return n, err
}

func (r *relay) close() {
	r.agent.admission.leave(r.waiter)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.runtime != nil {
		_ = r.runtime.Close()
	}
}
