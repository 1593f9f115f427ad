package governor

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/test/testenv"
)

const mebibyte = 1 << 20

func TestPauseHaltsEveryProcessAndResumeReleasesThem(t *testing.T) {
	inEachMode(t, func(t *testing.T, g *Governor) {
		b := startBox(t, g, "a", "(setsid sh -c '"+spin+"' &); echo ready; "+echo)
		b.expect(t, "ready")
		for range 2 {
			b.awaitCPU(t, 5*time.Millisecond)
			testenv.Must(t, b.Pause())
			testenv.Must(t, b.Pause())
			b.awaitHalt(t)
			if b.Memory() <= 0 {
				t.Errorf("the memory at the pause is %d", b.Memory())
			}
			b.send(t, "hello")
			testenv.Must(t, b.Resume())
			testenv.Must(t, b.Resume())
			b.expect(t, "hello")
		}
		testenv.Must(t, b.Pause())
		b.Stop()
		testenv.Must(t, b.Pause())
		b.send(t, "stopped")
		b.expect(t, "stopped")
	})
}

// If Tenon is killed, nobody resumes its sandboxes.
func TestAPausedSandboxEndsWithItsFirstProcess(t *testing.T) {
	inEachMode(t, func(t *testing.T, g *Governor) {
		b := startBox(t, g, "a", echo)
		testenv.Must(t, b.Pause())
		b.awaitHalt(t)
		b.kill()
		if _, err := readClock(b.program); err == nil {
			t.Error("the program lives on")
		}
	})
}

func TestAProgramThatWakesItself(t *testing.T) {
	// It spins, with a timer that sends SIGCONT 2 ms after it was last set.
	const waker = `
import ctypes, signal, struct
libc, timer = ctypes.CDLL(None), ctypes.c_void_p()
libc.timer_create(1, struct.pack("qii48x", 0, signal.SIGCONT, 0), ctypes.byref(timer))
def arm(): libc.timer_settime(timer, 0, struct.pack("4q", 0, 0, 0, 2_000_000), None)
arm(); print("ready")
while True: arm()`
	inEachMode(t, func(t *testing.T, g *Governor) {
		b := startBox(t, g, "a", pythonScript(t, waker))
		b.expect(t, "ready")
		testenv.Must(t, b.Pause())
		if g.tree.freezer != nil {
			b.awaitHalt(t)
			return
		}
		// A stop that comes just as the timer runs out is final, so the test wakes it too.
		program, err := os.FindProcess(b.program)
		testenv.Must(t, err)
		defer func() { _ = program.Release() }()
		for deadline := time.Now().Add(time.Minute); program.Signal(syscall.SIGCONT) == nil; time.Sleep(5 * ms) {
			if time.Now().After(deadline) {
				t.Fatal("it was not ended")
			}
		}
	})
}

func TestAProgramThatWakesOnceIsStoppedAgain(t *testing.T) {
	t.Parallel()
	b := startBox(t, startWithoutSweep(t), "a", "echo ready; "+spin)
	b.expect(t, "ready")
	testenv.Must(t, b.Pause())
	b.awaitHalt(t)
	testenv.Must(t, syscall.Kill(b.program, syscall.SIGCONT))
	b.awaitHalt(t)
	testenv.Must(t, b.Resume())
	b.awaitCPU(t, 5*ms)
}

func TestCPUCountsChildrenOnceAndOutlastsTheSandbox(t *testing.T) {
	const work = `
import os, time
def burn():
    while time.process_time() < 0.1: pass
if os.fork() == 0:
    burn(); os._exit(0)
os.wait()
if os.fork() == 0:
    burn(); print("done")
time.sleep(600)`
	inEachMode(t, func(t *testing.T, g *Governor) {
		b := startBox(t, g, "a", pythonScript(t, work))
		b.expect(t, "done")
		want := b.trueCPU() + 100*time.Millisecond
		b.end()
		if got := b.CPU(); got < want-4*statTick || got > want+4*statTick {
			t.Errorf("it counted %v, and the processes used %v", got, want)
		}
	})
}

func TestACapHoldsForAllProcessesTogether(t *testing.T) {
	inEachMode(t, func(t *testing.T, g *Governor) {
		b := startBox(t, g, "a", "read -r go; for i in 1 2 3; do ("+spin+") & done; "+echo)
		testenv.Must(t, b.LimitCPU(2000))
		testenv.Must(t, b.LimitCPU(200))
		b.send(t, "go")
		until(t, "the cap bites", b.wasThrottled)
		start := time.Now()
		b.awaitCPU(t, 200*time.Millisecond)
		// A busy machine only makes it slower. Savings, and what is used before a check, count for 150 ms at most.
		if took := time.Since(start); took < 250*time.Millisecond {
			t.Errorf("it used 200 ms of CPU in %v", took)
		}
		testenv.Must(t, b.LimitCPU(0))
		b.send(t, "free")
		b.expect(t, "free")
	})
}

func (b *box) wasThrottled() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if scheduler := b.governor.tree.scheduler; scheduler != nil {
		stat, _ := os.ReadFile(scheduler.dir(b.place.path) + "/cpu.stat")
		return !strings.Contains(string(stat), "nr_throttled 0\n")
	}
	return b.halts > 0
}

func TestWithoutCgroupsATenantsGroupsDrawOnOneShare(t *testing.T) {
	t.Parallel()
	g := startWithoutSweep(t)
	light := startBox(t, g, "light", echo)
	heavy := []*box{startBox(t, g, "heavy", spin), startBox(t, g, "heavy", spin)}
	for _, tenant := range g.allTenants() {
		tenant.share.set(minShare)
	}
	for _, b := range heavy {
		until(t, "it is held back", b.wasThrottled)
	}
	light.send(t, "hello")
	light.expect(t, "hello")
	light.check(false)
	testenv.Equal(t, "the light tenant was held back", light.wasThrottled(), false)
}

func startWithoutSweep(t *testing.T) *Governor {
	g := &Governor{closing: make(chan struct{}), groups: map[uint64]*Group{}, tenants: map[string]*tenant{}}
	g.alarms = startAlarms(g.ring)
	t.Cleanup(g.Close)
	return g
}

func TestMemoryLimit(t *testing.T) {
	const hold = "import os, time, mmap\n%s\nprint(\"held\"); time.sleep(600)"
	for name, tt := range map[string]struct {
		source string
		over   bool
	}{
		"the heap":                 {`x = b"x" * (80 << 20)`, true},
		"a child's heap":           {"if os.fork(): time.sleep(600)\n" + `x = b"x" * (80 << 20)`, true},
		"a deleted file":           {`f = open("/tmp/f", "wb"); os.unlink("/tmp/f"); [f.write(bytes(1 << 20)) for _ in range(80)]`, true},
		"pages that a fork shares": {`x = b"x" * (40 << 20)` + "\nif os.fork(): time.sleep(600)", false},
		"a mapped file":            {`f = open("/tmp/f", "w+b"); f.truncate(40 << 20); m = mmap.mmap(f.fileno(), 0); m[::4096]`, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := New()
			t.Cleanup(g.Close)
			b := startBox(t, g, "a", pythonScript(t, fmt.Sprintf(hold, tt.source)))
			b.expect(t, "held")
			if tt.over {
				until(t, "it is out of memory", b.isOutOfMemory)
				return
			}
			testenv.Must(t, b.Pause())
			if size := b.Memory(); b.isOutOfMemory() || size < 40*mebibyte || size > 55*mebibyte {
				t.Errorf("it holds %d MiB; out of memory: %v", size/mebibyte, b.isOutOfMemory())
			}
		})
	}
}

func (b *box) isOutOfMemory() bool {
	select {
	case <-b.outOfMemory:
		return true
	default:
		return false
	}
}

func TestAlarmsAloneCatchAChildThatWasIdle(t *testing.T) {
	t.Parallel()
	g := startWithoutSweep(t)
	const grow = "import os, time\nif os.fork(): time.sleep(600)\nprint(\"ready\"); input(); x = b\"x\" * (200 << 20); time.sleep(600)"
	b := startBox(t, g, "a", pythonScript(t, grow))
	b.expect(t, "ready")
	until(t, "it counts as idle", func() bool {
		b.check(false)
		b.watchMu.Lock()
		defer b.watchMu.Unlock()
		b.watch.again.Stop()
		return !b.needsCheck()
	})
	b.send(t, "grow")
	until(t, "it is out of memory", b.isOutOfMemory)
}

func TestAssignPutsStandbysUnderTheirTenant(t *testing.T) {
	inEachMode(t, func(t *testing.T, g *Governor) {
		first := startBox(t, g, "", echo)
		second := startBox(t, g, "", "("+spin+") & "+echo)
		second.awaitCPU(t, 40*time.Millisecond)
		before := second.CPU()
		testenv.Must(t, second.Pause())
		for _, b := range []*box{first, second, second} {
			testenv.Must(t, b.Assign("a"))
			b.moving.Wait()
		}
		if second.Assign("b") == nil {
			t.Error("a tenant's sandbox went to another")
		}
		if first.place.tenant != second.place.tenant || second.former != nil {
			t.Fatalf("they are at %+v and %+v, and were at %+v", first.place, second.place, second.former)
		}
		for _, file := range second.JoinFiles() {
			threads, err := os.ReadFile(file)
			testenv.Must(t, err)
			testenv.Equal(t, "threads in "+file, len(strings.Fields(string(threads))), 2)
		}
		second.awaitHalt(t)
		testenv.Must(t, second.Resume())
		second.awaitCPU(t, 60*time.Millisecond)
		if got := second.CPU(); got < before+60*time.Millisecond-3*statTick {
			t.Errorf("the CPU went from %v to %v", before, got)
		}

		first.end()
		second.end()
		testenv.Equal(t, "tenants and groups", len(g.allTenants())+len(g.allGroups()), 0)
		for _, h := range g.tree.hierarchies {
			left, _ := filepath.Glob(h.dir("[0-9]*"))
			testenv.Equal(t, "cgroups that are left", len(left), 0)
		}
	})
}

func TestWatchRefusesAProcThatIsNotTheSandboxes(t *testing.T) {
	g := newGovernor(tree{})
	defer g.Close()
	group, err := g.Open("a", mebibyte)
	testenv.Must(t, err)
	if group.Watch(os.Getpid(), os.Getpid(), nil) == nil {
		t.Error("it watches the test's own /proc")
	}
}

func TestAnotherSandboxWithTheSamePidGetsNoSignal(t *testing.T) {
	t.Parallel()
	g := startWithoutSweep(t)
	ended, other := startBox(t, g, "a", echo), startBox(t, g, "b", echo)
	stale := *ended.processes
	stale.init = other.init
	testenv.Must(t, stale.signalAll(syscall.SIGKILL))
	other.send(t, "alive")
	other.expect(t, "alive")
}

func TestAnIdleSandboxGetsItsFirstCountOfMemory(t *testing.T) {
	t.Parallel()
	g := newGovernor(tree{})
	t.Cleanup(g.Close)
	b := startBox(t, g, "a", echo)
	until(t, "it is counted", func() bool { return b.Memory() > 0 })
}

func TestAProgramWithNoSandboxIsPausedAndMetered(t *testing.T) {
	t.Parallel()
	g := newGovernor(tree{})
	defer g.Close()
	group, err := g.Open("a", 1)
	testenv.Must(t, err)
	cmd := exec.Command("sh", "-c", spin)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	testenv.Must(t, cmd.Start())
	defer func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}()
	testenv.Must(t, group.Watch(0, cmd.Process.Pid, func() { t.Error("it has a memory limit") }))
	b := &box{Group: group, program: cmd.Process.Pid}
	until(t, "it is metered", func() bool { return b.CPU() > 20*time.Millisecond })
	testenv.Must(t, b.Pause())
	b.awaitHalt(t)
	testenv.Must(t, b.Resume())
	b.awaitCPU(t, 5*time.Millisecond)
}

func BenchmarkOpenAndClose(b *testing.B) {
	g := New()
	defer g.Close()
	_, err := g.Open("a", mebibyte)
	testenv.Must(b, err)
	for b.Loop() {
		group, err := g.Open("a", mebibyte)
		testenv.Must(b, err)
		testenv.Must(b, group.LimitCPU(350))
		group.Stop()
		group.Close()
	}
}

func TestABrakeHaltsALargeSandboxForAMoment(t *testing.T) {
	inEachMode(t, func(t *testing.T, g *Governor) {
		if g.tree.limiter != nil {
			return
		}
		small, large := startBox(t, g, "a", echo), startBox(t, g, "b", "head -c 20M /dev/zero >/tmp/f; "+echo)
		until(t, "it is measured", func() bool { return large.Memory() >= minBrakedSize })
		g.Brake()
		halts := func(b *box) int {
			b.mu.Lock()
			defer b.mu.Unlock()
			return b.halts
		}
		testenv.Equal(t, "the halts of the large one", halts(large), 1)
		testenv.Equal(t, "the halts of the small one", halts(small), 0)
		large.send(t, "again")
		large.expect(t, "again")
	})
}
