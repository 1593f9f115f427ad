package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/instance/sandbox/launcher"
	"github.com/tenon-faas/tenon/test/testenv"
)

// forkReport is the answer of fork.py and fork.rb.
type forkReport struct {
	Random, Processes []string
	Hash, Marks, Maps string
	Variables         map[string]string
}

var forkSources = map[string]string{python: "fork.py", ruby: "fork.rb"}

// newFork deploys a function that has the variable OWN, and returns what its first call reports.
func newFork(t *testing.T, ns *testNamespace, language string) forkReport {
	t.Helper()
	name := unique("f")
	ns.deploy(function{name: name, language: language, code: testdata(t, forkSources[language]), env: func(e *fissionv1.EnvironmentSpec) {
		e.Runtime.Container = raw(string(asJSON(corev1.Container{Env: []corev1.EnvVar{{Name: "OWN_" + name[2:], Value: name}}})))
	}})
	var report forkReport
	testenv.Must(t, json.Unmarshal([]byte(ns.get("/"+name+"?mark="+name).want(t, 200).body), &report))
	return report
}

// testForks is a part of TestSandbox, whose servers it shares.
func testForks(t *testing.T, s *server) {
	first, second := s.tenant(t), s.tenant(t)
	for language := range forkSources {
		a, b := newFork(t, first, language), newFork(t, second, language)
		equal(t, language+": the hash seed, which shows that both have one parent", a.Hash, b.Hash)
		for i := range a.Random {
			if a.Random[i] == b.Random[i] {
				t.Errorf("%s: two forks have drawn the random number %d alike: %s", language, i, a.Random[i])
			}
		}
		equal(t, language+": what the first fork has left for the second", b.Marks, "")
		for name, value := range a.Variables {
			if own := name == "MARK" || strings.HasPrefix(name, "OWN_"); own && b.Variables[name] == value {
				t.Errorf("%s: the second fork has the first one's %s", language, name)
			}
		}
		if shared := regexp.MustCompile(`(?m)^\S+ .w.s .*`).FindString(b.Maps); shared != "" {
			t.Errorf("%s: a fork can write to shared memory: %s", language, shared)
		}
		equal(t, language+": processes in sight", fmt.Sprint(b.Processes), "[1 2]")
	}

	parents := s.outsideSandboxes(t, "--parent")
	equal(t, "parents", len(parents), len(forkSources))
	forks := slices.DeleteFunc(s.sandboxed(t), func(pid int) bool { return !hasArgument(pid, "--parent") })
	if len(forks) < 2*len(forkSources) {
		t.Fatalf("there are %d forks", len(forks))
	}
	for _, fork := range forks {
		for _, other := range slices.Concat(forks, parents, s.outsideSandboxes(t, launcher.Name)) {
			if fork != other {
				mustShareNothing(t, fork, other)
			}
		}
	}
}

// mustShareNothing fails if two processes have an open file, a namespace or a process group in common.
func mustShareNothing(t *testing.T, a, b int) {
	t.Helper()
	const sameFile = 0 // KCMP_FILE
	for _, fdA := range descriptorsOf(t, a) {
		for _, fdB := range descriptorsOf(t, b) {
			order, _, errno := unix.Syscall6(unix.SYS_KCMP, uintptr(a), uintptr(b), sameFile, fdA, fdB, 0)
			if errno != 0 && errno != unix.EBADF {
				t.Fatalf("kcmp: %v", errno)
			}
			if errno == 0 && order == 0 {
				t.Errorf("descriptor %d of process %d is descriptor %d of process %d", fdA, a, fdB, b)
			}
		}
	}
	for _, kind := range []string{"user", "mnt", "pid", "net", "ipc", "uts", "cgroup"} {
		if processNamespace(a, kind) == processNamespace(b, kind) {
			t.Errorf("processes %d and %d share their %s namespace", a, b, kind)
		}
	}
	groupA, errA := unix.Getpgid(a)
	groupB, errB := unix.Getpgid(b)
	if errA != nil || errB != nil || groupA == groupB {
		t.Errorf("processes %d and %d have the process groups %d and %d (%v, %v)", a, b, groupA, groupB, errA, errB)
	}
}

func descriptorsOf(t *testing.T, pid int) (all []uintptr) {
	t.Helper()
	entries, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	testenv.Must(t, err)
	for _, entry := range entries {
		fd, err := strconv.Atoi(entry.Name())
		testenv.Must(t, err)
		all = append(all, uintptr(fd))
	}
	return all
}

// outsideSandboxes returns the server's descendants that have an argument, and are in no sandbox.
func (s *server) outsideSandboxes(t *testing.T, argument string) []int {
	t.Helper()
	return slices.DeleteFunc(s.processes(t), func(pid int) bool { return s.isSandboxed(pid) || !hasArgument(pid, argument) })
}

func hasArgument(pid int, argument string) bool {
	line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)) // or it has ended
	return slices.Contains(strings.Split(string(line), "\x00"), argument)
}

// testReplacement is a part of TestSandbox. warm calls an instance, which must go on answering.
func testReplacement(t *testing.T, s *server, warm func() answer) {
	ns := s.tenant(t)
	ns.deploy(function{name: "pooled", code: says("from a new sandbox"), env: withPool(1)})
	testenv.Eventually(t, func() error { return same("a spare waits", s.metric(t, "tenon_pooled_instances") > 0, true) })
	traffic := startLoad(t, 1, warm)
	seeds := map[string]bool{newFork(t, ns, python).Hash: true}
	for _, argument := range []string{"--parent", launcher.Name} {
		for _, pid := range s.outsideSandboxes(t, argument) {
			testenv.Must(t, syscall.Kill(pid, syscall.SIGKILL))
		}
		seeds[newFork(t, ns, python).Hash] = true
	}
	ns.get("/pooled").want(t, 200, "from a new sandbox")
	equal(t, "parents that have forked", len(seeds), 3)
	equal(t, "the warm answers, all from one instance", len(countBodies(t, traffic.stop(t))), 1)
	omits(t, s.output.String(), "cannot be forked")
}

func TestAPlanCanAskForFreshInterpreters(t *testing.T) {
	t.Parallel()
	ns := sharedPlain(t).tenantOnPlan(t, object{"instances": object{"freshInterpreters": true}})
	for language := range forkSources {
		if a, b := newFork(t, ns, language), newFork(t, ns, language); a.Hash == b.Hash {
			t.Errorf("%s: two instances have the same hash seed", language)
		}
	}
}
