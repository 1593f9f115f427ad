package e2e

import (
	"testing"

	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

// spinsPython leaves a thread behind, which prints when it has stood still for most of a second.
const spinsPython = `
import os, signal, threading, time
signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
pauses = 0
def spin():
    global pauses
    last = time.monotonic()
    while True:
        time.sleep(0.001)
        now = time.monotonic()
        if now - last > 0.9:
            pauses += 1
            print("stood still", pauses)
        last = now
threading.Thread(target=spin, daemon=True).start()
def main(event): return "spinning"`

// worksJS answers at once, and has a second of work left. With a query, that work never ends.
const worksJS = `
process.on("SIGTERM", () => process.exit());
module.exports = ({ request, waitUntil }) => {
	waitUntil(new Promise((done) => request.query.endless || setTimeout(done, 1000)).then(() => console.log("worked")));
	return "working";
};`

// awaitPaused waits until want instances in Python and Node.js are paused.
func (s *server) awaitPaused(t *testing.T, want float64) {
	t.Helper()
	if !onCluster {
		s.awaitMetric(t, "tenon_paused_instances", want)
		return
	}
	testenv.Eventually(t, func() error {
		all := s.series(t)
		paused := all[`tenon_workers_paused_instances{language="python"}`] + all[`tenon_workers_paused_instances{language="nodejs"}`]
		return same("paused instances", paused, want)
	})
}

func TestIdleInstancesArePausedOnceTheirWorkIsDone(t *testing.T) {
	t.Parallel()
	s := alonePlain(t)
	u := s.user(t)
	// The plan has the sizes of team, so that the move to team replaces no instance.
	u.setOwnPlanAndWait(object{"from": plan.Team, "instances": object{"pauseAfter": "100ms"}})
	u.deploy(function{name: "spins", language: python, code: spinsPython})
	u.deploy(function{name: "works", code: worksJS, spec: func(f *functionSpec) { f.FunctionTimeout = 2 }})

	u.get("/spins").want(t, 200, "spinning")
	s.awaitPaused(t, 1)
	u.get("/works").want(t, 200, "working")
	u.awaitLog("works", "stdout:worked")
	s.awaitPaused(t, 2)

	u.get("/spins").want(t, 200, "spinning")
	u.awaitLog("spins", "stdout:stood still 1")
	u.get("/works?endless=1").want(t, 200, "working")
	u.awaitLog("works", "the instance is paused with waitUntil work still pending, because the function's timeout of 2s is over")
	s.awaitPaused(t, 2)

	u.label(tenant.PlanLabel, placedPlan(t, plan.Team))
	s.awaitPaused(t, 0)
	u.awaitLog("spins", "stdout:stood still 2")
}

const stuckStreamPython = `
import os, signal, time
def end(*_):
    print("ended", flush=True)
    os._exit(0)
signal.signal(signal.SIGTERM, end)
def main(event):
    yield "begun"
    while True: time.sleep(0.01)`

func TestAStreamThatOutlastsItsTimeoutEndsItsCode(t *testing.T) {
	t.Parallel()
	for name, callerStays := range map[string]bool{"the caller stays": true, "the caller hangs up": false} {
		if onCluster && !callerStays {
			continue // only tenon serve goes on watching a stream that its caller has left
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := sharedPlain(t).user(t)
			u.deploy(function{name: "f", language: python, code: stuckStreamPython, spec: func(f *functionSpec) { f.FunctionTimeout = 1 }})
			response, err := open(t.Context(), "GET", u.srv.router+"/f", nil, "Host", u.host())
			testenv.Must(t, err)
			defer response.Body.Close()
			equal(t, "the status", response.StatusCode, 200)
			if !callerStays {
				testenv.Must(t, response.Body.Close())
			}
			u.awaitLog("f", "stdout:ended")
		})
	}
}
