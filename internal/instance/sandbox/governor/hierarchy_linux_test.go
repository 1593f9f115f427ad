package governor

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/opencontainers/cgroups"

	"github.com/tenon-faas/tenon/test/testenv"
)

const reportVariable = "GOVERNOR_TEST_REPORT"

// reportOnV2 prints where a governor in this process puts a sandbox.
func reportOnV2() {
	var cgroups tree
	if err := cgroups.add(openV2(false)); err != nil {
		fmt.Println(err)
		return
	}
	g := newGovernor(cgroups)
	defer g.Close()
	group, err := g.Open("a", mebibyte)
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(group.JoinFiles())
}

func TestOnV2ACgroupIsChangedOnlyIfNobodySharesIt(t *testing.T) {
	own, err := ownV2()
	if err != nil || !cgroups.PathExists(own+"/cgroup.controllers") {
		t.Logf("not run without cgroups v2: %v", err)
		return
	}
	for name, tt := range map[string]struct{ script, want string }{
		"alone":  {`exec "$0"`, "/" + leafName + "/" + topPrefix},
		"shared": {`"$0"; true`, "other processes share"},
	} {
		dir, err := os.MkdirTemp(own, "governor-test-")
		if err != nil {
			t.Logf("not run without a delegated cgroup: %v", err)
			return
		}
		defer removeEmpty(dir)
		if kind, _ := cgroups.ReadFile(dir, "cgroup.type"); kind != "domain\n" {
			t.Logf("not run in a cgroup of the type %s", kind)
			return
		}
		into, err := os.Open(dir)
		testenv.Must(t, err)
		defer into.Close()
		cmd := exec.Command("sh", "-c", tt.script, os.Args[0])
		cmd.Env = append(os.Environ(), reportVariable+"=1")
		cmd.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(into.Fd())}
		output, err := cmd.CombinedOutput()
		if err != nil || !strings.Contains(string(output), tt.want) {
			t.Errorf("%s: it printed %q, %v", name, output, err)
		}
		kind, _ := cgroups.ReadFile(dir, "cgroup.type")
		testenv.Equal(t, name+": the type", kind, "domain\n")
		left, _ := filepath.Glob(filepath.Join(dir, leafName, topPrefix+"*"))
		testenv.Equal(t, name+": cgroups that are left", len(left), 0)
		testenv.Equal(t, name+": there is a leaf", cgroups.PathExists(filepath.Join(dir, leafName)), name == "alone")
	}
}

func TestLeftoversAreRemovedAndLiveCgroupsAreNot(t *testing.T) {
	live, killed := New(), New()
	defer live.Close()
	defer killed.Close()
	_, err := killed.Open("a", mebibyte)
	testenv.Must(t, err)
	for _, h := range killed.tree.hierarchies {
		testenv.Must(t, h.lock.Close()) // as the kernel does for a process that ends
	}
	New().Close()
	for i, h := range killed.tree.hierarchies {
		until(t, "the leftover is gone", func() bool { // another Tenon on this machine may be removing it
			_, err := os.Stat(h.top)
			return err != nil
		})
		_, err := os.Stat(live.tree.hierarchies[i].top)
		testenv.Must(t, err)
	}
}
