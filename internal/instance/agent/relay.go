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

// relay joins one router's connection to one of the runtime's.
//
// Bytes go through as they come, both ways. A request is never parsed, since its
// frames say where it ends. An answer is parsed only to see where it ends.
type relay struct {
	agent  *Agent
	router net.Conn
	// free is held from a call's admission to the end of its answer.
	free chan struct{}
	turn *turn

	mu sync.Mutex
	// runtime is nil until it is needed, and once it has hung up.
	runtime  net.Conn
	lastUsed time.Time
	// call is nil between calls.
	call *call
}

type call struct {
	head, answered bool
}

func newRelay(a *Agent, router net.Conn) *relay {
	return &relay{agent: a, router: router, free: make(chan struct{}, 1)}
}

// serve reads frames until the router hangs up.
func (r *relay) serve() {
	defer r.hangUp()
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
		case link.FrameTurn:
			r.turn = &turn{limit: int(frame.Number), tell: r.tell}
			r.agent.gate.queue(r.turn)
		case link.FrameHung:
			r.agent.gate.close()
		case link.FrameData:
			if to, err = pass(to, in, int(frame.Number)); err != nil {
				return
			}
		default:
			return
		}
	}
}

// pass moves n bytes. A runtime that has stopped reading may still answer, so
// the rest of its request is dropped; pass returns where that goes.
func pass(to io.Writer, in *bufio.Reader, n int) (io.Writer, error) {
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

func (r *relay) tell(status byte) { _, _ = r.router.Write([]byte{status}) }

// begin returns where the call's data goes.
func (r *relay) begin(frame link.Frame) io.Writer {
	r.free <- struct{}{} // the router may have read the last answer before its end was noted here
	gate := r.agent.gate
	if status := gate.admit(int(frame.Number), frame.Flags); status != link.Admitted {
		<-r.free
		r.tell(status)
		return io.Discard
	}
	c := &call{head: frame.Flags&link.FlagHead != 0}
	runtime, err := r.connect(c)
	if err != nil {
		r.agent.lose(nil)
		r.end(c)
		r.tell(link.Gone)
		return io.Discard
	}
	if frame.Flags&link.FlagAsk != 0 {
		r.tell(link.Admitted)
	}
	return runtime
}

// connect gives the call a connection, whose reader then ends it.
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
		go r.answer(r.runtime)
	}
	r.call = c
	return r.runtime, nil
}

func (r *relay) end(c *call) {
	if !c.answered {
		r.agent.gate.answered()
	}
	r.agent.gate.done()
	<-r.free
}

// answer sends on the answers of one connection, for as long as that lasts.
func (r *relay) answer(runtime net.Conn) {
	defer runtime.Close()
	tee := &tee{relay: r, runtime: runtime}
	in := bufio.NewReader(tee)
	for {
		tee.call = nil
		reusable, err := skipAnswer(in, tee)
		if err == nil { // the router would take a surplus for the agent's word on its next call
			tee.held = tee.held[:max(0, len(tee.held)-in.Buffered())]
		}
		err = errors.Join(err, tee.flush())
		c := r.release(runtime, err == nil && reusable && in.Buffered() == 0)
		if c != nil && tee.broken && err != nil && r.agent.findLost() && tee.call == nil {
			r.tell(link.Lost)
		}
		if c != nil {
			r.end(c)
		}
		if c != nil && (err != nil || !reusable) {
			_ = r.router.Close() // which is also how an answer with no length ends
		}
		if err != nil || !reusable || in.Buffered() > 0 {
			return
		}
	}
}

// release returns the call that was on a connection, if there was one.
func (r *relay) release(runtime net.Conn, keep bool) *call {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.runtime != runtime {
		return nil
	}
	c := r.call
	if r.call, r.lastUsed = nil, time.Now(); !keep {
		r.runtime = nil
	}
	return c
}

// skipAnswer reads to the end of one answer.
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

// tee sends the router what is read from the runtime. It holds each part until
// the next is asked for, by when that is known to belong to the answer.
type tee struct {
	relay   *relay
	runtime net.Conn
	// call is set by the first byte of its answer.
	call *call
	held []byte
	// broken is set once the runtime has hung up.
	broken bool
}

// answered frees the slot while the end of the head is still held, or the router's next call could find it taken.
func (t *tee) answered() {
	t.call.answered = true
	t.relay.agent.gate.answered()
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

func (r *relay) hangUp() {
	r.agent.gate.leave(r.turn)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.runtime != nil {
		_ = r.runtime.Close()
	}
}
