package host_test

import (
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/base/upstream"
	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
	"github.com/tenon-faas/tenon/internal/instance/agent/link"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestACallReachesOnlyTheInstanceThatItNames(t *testing.T) {
	t.Parallel()
	w := newWorker(t)
	named := func(name string) *target {
		return w.run(puppet, func(load *wire.Load) { load.Env = map[string]string{"NAME": name} })
	}
	first, second := named("first"), named("second")
	testenv.Equal(t, "the first", first.call("env&arg=NAME"), "first")
	testenv.Equal(t, "the second", second.call("env&arg=NAME"), "second")

	testenv.Must(t, w.ask(wire.StopInstance, first.ID, wire.Stop{}, nil))
	for _, gone := range []*target{first, w.target(first.ID), w.target("unknown"), w.target(""), w.target(w.start("a"))} {
		for range 3 { // a router uses a connection again after a refusal
			gone.expectUnsent(1, link.ErrGone)
		}
	}
	testenv.Equal(t, "the second's first call", second.call("count"), "1")
}

func TestTheLimitOnCallsHoldsOverAllRouters(t *testing.T) {
	t.Parallel()
	w := newWorker(t)
	one := w.run(puppet)
	other := w.target(one.ID)
	first, second := one.hold(2), other.hold(2)
	one.expectUnsent(2, link.ErrFull)
	other.expectUnsent(2, link.ErrFull)

	granted := make(chan error)
	go func() { granted <- other.conns.Borrow(func(c net.Conn) error { return c.(*link.Conn).AwaitSlot(2) }) }()
	one.call("release")
	testenv.Must(t, errors.Join(<-first, <-second, <-granted))
	testenv.Equal(t, "the calls that the function counted", one.call("count"), "1")
}

func TestAOnceOnlyInstanceTakesOneOfManyCalls(t *testing.T) {
	t.Parallel()
	w := newWorker(t)
	g := w.run(puppet)
	var wg sync.WaitGroup
	answers := make(chan string, 8)
	for range cap(answers) {
		wg.Go(func() {
			body, err := g.try("count", 1, link.FlagOnce)
			if err == nil {
				answers <- body
			} else if !errors.Is(err, link.ErrGone) {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	testenv.Equal(t, "the calls that were answered", len(answers), 1)
	w.await("the report that it has closed", func() bool { return w.reported[g.ID].Closed })
}

func TestAHungCallClosesTheInstanceToEveryRouter(t *testing.T) {
	t.Parallel()
	w := newWorker(t)
	g := w.run(puppet)
	conn, err := g.Dial(w.router)
	testenv.Must(t, err)
	defer conn.Close()
	testenv.Must(t, conn.(*link.Conn).Begin(1, link.FlagAsk))
	conn.(*link.Conn).ReportHung()
	w.await("the report that it has closed", func() bool { return w.reported[g.ID].Closed })
	g.expectUnsent(5, link.ErrGone)
}

func TestAStreamFreesItsSlotAndKeepsTheInstanceInUse(t *testing.T) {
	t.Parallel()
	w := newWorker(t)
	g := w.run(puppet)
	stream, err := g.begin("stream", 1, 0, nil)
	testenv.Must(t, err)
	defer stream.Close()
	_, err = io.ReadFull(stream, make([]byte, 1))
	testenv.Must(t, err)

	var state wire.Instance
	testenv.Must(t, w.ask(wire.CloseInstance, g.ID, wire.Close{Idle: time.Nanosecond}, &state))
	testenv.Equal(t, "the state", state, wire.Instance{ID: g.ID, Record: "loaded"})
	_, err = g.try("release", 1, 0)
	testenv.Must(t, err)
	rest, err := io.ReadAll(stream)
	testenv.Must(t, err)
	testenv.Equal(t, "the rest", string(rest), "released")
}

func TestADrainWaitsForAWebSocket(t *testing.T) {
	t.Parallel()
	w := newWorker(t)
	g := w.run(`module.exports = (ws) => ws.on("message", (text) => ws.send("got " + text));`)
	socket, err := g.begin("", 1, 0, http.Header{
		"Connection": {"Upgrade"}, "Upgrade": {"websocket"},
		"Sec-Websocket-Version": {"13"}, "Sec-Websocket-Key": {"AAAAAAAAAAAAAAAAAAAAAA=="},
	})
	testenv.Must(t, err)
	drained := make(chan error, 1)
	go func() { drained <- w.ask(wire.DrainInstance, g.ID, nil, nil) }()
	w.await("the report that it has closed", func() bool { return w.reported[g.ID].Closed })
	g.expectUnsent(5, link.ErrGone)

	_, err = socket.Write([]byte("\x81\x82\x00\x00\x00\x00hi"))
	testenv.Must(t, err)
	frame := make([]byte, 8)
	_, err = io.ReadFull(socket, frame)
	testenv.Must(t, err)
	testenv.Equal(t, "the message", string(frame[2:]), "got hi")
	testenv.Equal(t, "drains that have ended", len(drained), 0)
	_ = socket.Close()
	testenv.Must(t, <-drained)
}

func TestACallThatMayHaveRunIsNeverRefused(t *testing.T) {
	t.Parallel()
	w := newWorker(t)
	crashing, killed := w.run(puppet), w.run(puppet)
	neighbour, victim := crashing.hold(5), killed.hold(5)
	_, crash := crashing.try("crash", 5, 0)
	testenv.Must(t, w.ask(wire.StopInstance, killed.ID, wire.Stop{}, nil))
	for _, err := range []error{crash, <-neighbour, <-victim} {
		if !errors.Is(err, link.ErrLost) || errors.Is(err, upstream.ErrNotSent) {
			t.Errorf("a call got %v, want it lost", err)
		}
	}
	why := w.awaitGone(crashing.ID).ExitReason
	if why == nil || !why.Own || !strings.Contains(why.Public, "3") || !strings.Contains(why.Detail, "last words") {
		t.Errorf("the crash was reported as %+v", why)
	}
	if why := w.awaitGone(killed.ID).ExitReason; why != nil {
		t.Errorf("a stop was reported as %v", why)
	}
	crashing.expectUnsent(5, link.ErrGone)
}

func TestAPausedInstanceAnswersOnTheRoutersConnection(t *testing.T) {
	t.Parallel()
	w := newWorker(t)
	g := w.run(puppet)
	testenv.Equal(t, "the first call", g.call("count"), "1")
	testenv.Must(t, w.ask(wire.PutPolicy, g.ID, wire.Policy{PauseAfter: time.Millisecond}, nil))
	w.await("a pause", func() bool { return w.status.Paused == 1 })
	testenv.Equal(t, "the second call", g.call("count"), "2")
}
