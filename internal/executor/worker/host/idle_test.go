package host_test

import (
	"strings"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/executor/idle"
	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
	"github.com/tenon-faas/tenon/test/testenv"
)

// background registers work with each call but "peek", which tells whether the work is done.
const background = `
let done = false;
process.on("SIGTERM", () => { console.log("SIGTERM with the work done: " + done); process.exit(0); });
module.exports = async ({ request, waitUntil }) => {
  if (request.query.what === "brief") waitUntil(new Promise((r) => setTimeout(r, 1300)).then(() => (done = true)));
  if (request.query.what === "endless") waitUntil(new Promise(() => {}));
  return String(done);
};
`

func withPolicy(policy wire.Policy) func(*wire.Load) {
	return func(load *wire.Load) { load.Policy = policy }
}

func (w *worker) awaitPaused(count int) {
	w.t.Helper()
	w.await("the count of paused instances", func() bool { return w.status.Paused == count })
}

func TestPendingWorkPutsOffThePause(t *testing.T) {
	t.Parallel()
	w := newWorker(t)
	g := w.run(background)
	g.call("brief")
	policy := wire.Policy{PauseAfter: time.Millisecond, CallTimeout: time.Minute}
	testenv.Must(t, w.ask(wire.PutPolicy, g.ID, policy, nil))
	w.awaitPaused(1)
	testenv.Equal(t, "the work was done before the pause", g.call("peek"), "true")

	g.call("endless")
	w.awaitPaused(0)
	policy.CallTimeout = time.Millisecond
	testenv.Must(t, w.ask(wire.PutPolicy, g.ID, policy, nil))
	w.awaitPrinted("is paused with waitUntil work still pending, because the function's timeout of 1ms is over")
	w.awaitPaused(1)

	testenv.Must(t, w.ask(wire.StopInstance, g.ID, wire.Stop{}, nil))
	w.awaitPaused(0)
}

func TestAGracefulStopWaitsForPendingWork(t *testing.T) {
	t.Parallel()
	w := newWorker(t)
	g := w.run(background)
	g.call("brief")
	testenv.Must(t, w.ask(wire.StopInstance, g.ID, wire.Stop{Graceful: true}, nil))
	w.awaitPrinted("SIGTERM with the work done: true")
}

func TestAPausedInstanceIsResumedForSIGTERM(t *testing.T) {
	t.Parallel()
	w := newWorker(t)
	g := w.run(background, withPolicy(wire.Policy{PauseAfter: time.Millisecond}))
	w.awaitPaused(1)
	testenv.Must(t, w.ask(wire.StopInstance, g.ID, wire.Stop{Graceful: true}, nil))
	w.awaitPrinted("SIGTERM with the work done: false")
}

func TestADenialEndsPendingWork(t *testing.T) {
	t.Parallel()
	w := newWorker(t)
	for want, policy := range map[idle.Denial]wire.Policy{
		idle.Capped:  {CallTimeout: time.Hour, Capped: true},
		idle.Evicted: {CallTimeout: time.Hour, Denial: string(idle.Evicted)},
	} {
		g := w.run(background, withPolicy(wire.Policy{CallTimeout: time.Hour}))
		g.call("endless")
		stopped := make(chan error)
		go func() { stopped <- w.ask(wire.StopInstance, g.ID, wire.Stop{Graceful: true}, nil) }()
		w.await("the close", func() bool { return w.reported[g.ID].Closed })
		testenv.Must(t, w.ask(wire.PutPolicy, g.ID, policy, nil))
		testenv.Must(t, <-stopped)
		w.awaitPrinted("is stopped with waitUntil work still pending, because " + string(want))
	}
	w.await("two notes and no more", func() bool { return strings.Count(w.printed.String(), "still pending") == 2 })
}
