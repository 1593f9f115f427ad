package host_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/opencontainers/cgroups"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/tenon-faas/tenon/internal/base/machine"
	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/test/testenv"
)

// containerLimit leaves about 400 MiB for instances.
const containerLimit = 640 << 20

// eater keeps as many more MiB as its call says, and never answers a negative number.
const eater = `
import time
held = []
def main(event):
    mib = int(event.query["what"])
    held.append(b"x" * (abs(mib) << 20))
    if mib < 0: time.sleep(3600)
    return "held"
`

// inLimitedCgroup reports whether the test is under containerLimit. If not, it runs the test again where it is.
func inLimitedCgroup(t *testing.T) bool {
	t.Helper()
	if memory, _ := machine.Open().Memory(); memory.Total == containerLimit {
		return true
	}
	own, err := cgroups.GetOwnCgroupPath("memory")
	if err == nil {
		own, err = os.MkdirTemp(own, "worker-test-")
	}
	if err != nil {
		t.Skipf("it needs to make a memory cgroup of v1, or to be run with a limit of %d bytes: %v", containerLimit, err)
	}
	defer func() { testenv.Must(t, cgroups.RemovePath(own)) }()
	testenv.Must(t, cgroups.WriteFile(own, "memory.limit_in_bytes", fmt.Sprint(containerLimit)))
	const join = `echo $$ >"$0"/cgroup.procs && exec "$@"`
	again := exec.Command("sh", "-c", join, own, os.Args[0], "-test.v", "-test.timeout=3m", "-test.run=^"+t.Name()+"$")
	output, err := again.CombinedOutput()
	t.Logf("%s", output)
	testenv.Must(t, err)
	if strings.Contains(string(output), "--- SKIP") {
		t.SkipNow()
	}
	return false
}

func (w *worker) runEater(tenant string) *target {
	w.t.Helper()
	id := w.start(tenant)
	testenv.Must(w.t, w.load(id, w.loadOf([]byte(eater)), []byte(eater)))
	return w.target(id)
}

func TestAWorkerStaysBelowItsContainersLimit(t *testing.T) {
	if !inLimitedCgroup(t) {
		return
	}
	w := newWorker(t, func(s *settings) { s.Language, s.Memory = runtimes.Python, containerLimit })
	neighbour := w.runEater("neighbour")
	var hogs []*target
	for range 6 {
		hogs = append(hogs, w.runEater("hog"))
	}

	// Starts end first.
	var full int
	for room := true; room; full++ {
		if answer := hogs[full%len(hogs)].call("10"); answer != "held" {
			t.Fatalf("after %d0 MiB, a call that takes 10 more got %q", full, answer)
		}
		id := string(uuid.NewUUID())
		err := w.ask(wire.StartInstance, id, w.startOf("late"), nil)
		room = err == nil || !failureOf(t, err).NoRoom
		testenv.Must(t, w.ask(wire.StopInstance, id, wire.Stop{}, nil))
	}
	w.await("a status with no room", func() bool { return w.status.Memory > 0 && w.status.Memory == w.status.MaxMemory })
	for _, hog := range hogs {
		testenv.Equal(t, "an instance of a full worker", hog.call("0"), "held")
	}

	// The neighbour gets a call, since an idle instance may be evicted.
	var calls sync.WaitGroup
	calls.Go(func() { _, _ = neighbour.try("-1", 2, 0) })
	testenv.Eventually(t, func() error {
		var state wire.Instance
		err := w.ask(wire.CloseInstance, neighbour.ID, wire.Close{Idle: time.Hour}, &state)
		if err == nil && state.Unused != 0 {
			err = errors.New("the neighbour has no call")
		}
		return err
	})

	// Then all grow at once, each within its own limit, to twice the container's.
	for _, hog := range hogs {
		calls.Go(func() { _, _ = hog.try("-150", 1, 0) })
	}
	w.await("the end of most of them", func() bool {
		gone := 0
		for _, hog := range hogs {
			if w.reported[hog.ID].Gone {
				gone++
			}
		}
		return gone >= len(hogs)-2
	})
	testenv.Equal(t, "the neighbour", neighbour.call("0"), "held")
	for _, g := range append(hogs, neighbour) {
		testenv.Must(t, w.ask(wire.StopInstance, g.ID, wire.Stop{}, nil))
	}
	calls.Wait()
	w.await("room again", func() bool { return w.status.MaxMemory-w.status.Memory > 100<<20 })
	testenv.Equal(t, "a new instance", w.runEater("late").call("1"), "held")
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, hog := range hogs {
		t.Logf("after %d0 MiB: %v", full, w.reported[hog.ID].ExitReason)
	}
}

// No cgroup has this worker's limit, so it counts only its instances.
func TestTheLargestTenantsIdleInstanceIsEvictedFirst(t *testing.T) {
	t.Parallel()
	w := newWorker(t, func(s *settings) { s.Language, s.Memory = runtimes.Python, 320<<20 })
	small, idle, busy := w.runEater("small"), w.runEater("large"), w.runEater("large")
	testenv.Equal(t, "the small tenant", small.call("40"), "held")
	testenv.Equal(t, "the large tenant", idle.call("60"), "held")
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = busy.try("-120", 1, 0)
	}()
	if reason := w.awaitGone(idle.ID).ExitReason; reason != nil {
		t.Errorf("the idle instance has failed: %v", reason)
	}
	testenv.Equal(t, "the small tenant afterwards", small.call("0"), "held")
	w.await("a busy instance that goes on", func() bool { return !w.reported[busy.ID].Closed })
	testenv.Must(t, w.ask(wire.StopInstance, busy.ID, wire.Stop{}, nil))
	<-done
}
