package host_test

import (
	"errors"
	"io"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/base/upstream"
	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
	"github.com/tenon-faas/tenon/internal/instance/agent/link"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestAWorkerThatIsToldToStopServesUntilTheControllerHasStoppedItsInstances(t *testing.T) {
	t.Parallel()
	w := newWorker(t, func(s *settings) { s.orphanTimeout, s.ShutdownGrace = time.Hour, time.Hour })
	g := w.run(puppet)
	w.terminate()
	w.await("the report that it drains", func() bool { return w.status.Draining && w.status.Stopping })
	testenv.Equal(t, "a call", g.call("count"), "1")
	idle, err := g.Dial(w.router)
	testenv.Must(t, err)
	defer idle.Close()

	testenv.Must(t, w.ask(wire.StopInstance, g.ID, wire.Stop{Graceful: true}, nil))
	<-w.exited
	w.awaitGone(g.ID)
	w.awaitPrinted("got SIGTERM")
	testenv.Must(t, idle.(*link.Conn).Begin(1, 0))
	if _, err := idle.Read(make([]byte, 1)); !errors.Is(err, link.ErrGone) {
		t.Errorf("a call that was on its way got %v", err)
	}
}

func TestWithNoControllerAWorkerClosesItsInstancesAndLetsTheirCallsEnd(t *testing.T) {
	t.Parallel()
	w := newWorker(t, func(s *settings) { s.orphanTimeout, s.ShutdownGrace = time.Millisecond, time.Hour })
	g := w.run(`module.exports = async ({ request }) => String(await request.toArray());`)
	conn, err := g.Dial(w.router)
	testenv.Must(t, err)
	defer conn.Close()
	testenv.Must(t, conn.(*link.Conn).Begin(5, link.FlagAsk))
	_, hangUp, _ := w.follow()
	hangUp()
	w.terminate()
	testenv.Eventually(t, func() error {
		if _, err := g.try("", 5, 0); !errors.Is(err, link.ErrGone) {
			return errors.Join(errors.New("the instance is still open"), err)
		}
		return nil
	})

	_, err = io.WriteString(conn, "GET / HTTP/1.1\r\nHost: function\r\n\r\n")
	testenv.Must(t, err)
	status := make([]byte, len("HTTP/1.1 200"))
	_, err = io.ReadFull(conn, status)
	testenv.Must(t, err)
	testenv.Equal(t, "the answer to the open call", string(status), "HTTP/1.1 200")
	<-w.exited
}

func TestACallThatOutlastsTheGraceIsCutAndExplained(t *testing.T) {
	t.Parallel()
	w := newWorker(t, func(s *settings) { s.orphanTimeout, s.ShutdownGrace = time.Hour, 200*time.Millisecond })
	g := w.run(puppet)
	held := g.hold(5)
	w.terminate()
	if err := <-held; err == nil || errors.Is(err, upstream.ErrNotSent) {
		t.Errorf("the call got %v, want it lost", err)
	}
	<-w.exited
	if why := w.awaitGone(g.ID).ExitReason; why == nil || why.Own {
		t.Errorf("the end was reported as %+v", why)
	}
	w.awaitPrinted("worker was stopped")
}
