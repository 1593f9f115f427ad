package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/executor/process"
	"github.com/tenon-faas/tenon/test/testenv"
)

const ordinaryUser = 65534

// asEachUser runs a test with a server as root and with one as an ordinary user.
func asEachUser(t *testing.T, flags []string, test func(*testing.T, *server)) {
	t.Helper()
	t.Run("as root", func(t *testing.T) {
		if os.Geteuid() != 0 {
			testenv.Missing(t, "root")
		}
		test(t, startPlain(t, flags...))
	})
	t.Run("as an ordinary user", func(t *testing.T) { test(t, startAsOrdinaryUser(t, flags)) })
}

func startAsOrdinaryUser(t *testing.T, flags []string) *server {
	t.Helper()
	home := tempDir(t)
	s := &server{dir: filepath.Join(home, "data"), flags: flags}
	if os.Geteuid() == 0 {
		testenv.Must(t, os.Chown(home, ordinaryUser, ordinaryUser))
		s.attr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: ordinaryUser, Gid: ordinaryUser}}
		s.environ = []string{"HOME=" + home, "PATH=/usr/local/bin:/usr/bin:/bin"}
	}
	return s.start(t)
}

func TestSandbox(t *testing.T) {
	asEachUser(t, []string{"--instance-memory", "192Mi", "--instance-disk", "16Mi"}, func(t *testing.T, s *server) {
		s.awaitOutput(t, "To add a tenant")
		if strings.Contains(s.output.String(), "no sandbox") {
			testenv.Missing(t, "user namespaces")
		}
		ns, neighbour := s.tenant(t), s.tenant(t)
		neighbour.create(&corev1.Secret{ObjectMeta: neighbour.meta("s"), StringData: map[string]string{"neighbours-key": "x"}})
		neighbours := deployProbe(neighbour, "n", func(f *functionSpec) {
			f.Secrets = []fissionv1.Reference{{Name: "s"}}
			f.Concurrency = 1
		})
		neighbour.deploy(function{name: "private", code: string(testenv.Zip(t, files{"index.js": `console.log("loaded");` +
			`module.exports = ({ request }) => { console.log("ran", request.url); return { status: 200 }; };`, "neighbours-code": ""}))})
		neighbour.get("/private").want(t, 200)
		neighbours("write", "/tmp/neighbours-file").want(t, 200, "1")
		neighbours("read", "/secrets/"+neighbour.name+"/s/neighbours-key").want(t, 200, "x")
		try := deployProbe(ns, "p", nil)
		ns.deploy(function{name: "own", code: says("own function")})

		t.Run("files", func(t *testing.T) {
			for _, path := range []string{s.dir + "/admin-token", s.dir, "/opt/tenon/../../../admin-token", "/etc/shadow", binary} {
				try("read", path).want(t, 200, "failed: ENOENT")
			}
			try("read", "/proc/1/root/etc/passwd").want(t, 200, "failed: EACCES")
			const find = `find / \( -path /proc -o -path /usr -o -name lib \) -prune ` +
				`-o \( -name 'neighbours-*' -o -name etcd -o -name kubeconfig \) -print`
			equal(t, "others' files", try("sh", find).want(t, 200).body, "")
			for _, path := range []string{
				"/x", "/usr/x", "/etc/hosts", "/userfunc/deployarchive/main.py", "/userfunc/deployarchive/x", "/proc/self/oom_score_adj",
			} {
				try("write", path).want(t, 200, "failed: E")
			}
			try("write", "/tmp/x").want(t, 200, "1")
			omits(t, try("sh", "env").want(t, 200).body, "GORACE")
		})

		t.Run("processes and privileges", func(t *testing.T) {
			equal(t, "processes in sight but itself", try("others", "").body, "['cat']")
			for _, pid := range append(s.mustHaveProcesses(t), s.cmd.Process.Pid) {
				try("signal", fmt.Sprint(pid)).want(t, 200, "failed: ESRCH")
			}
			const none = "\t0000000000000000"
			try("read", "/proc/self/status").want(t, 200, "Uid:\t1000\t", "CapPrm:"+none,
				"CapEff:"+none, "CapBnd:"+none, "CapAmb:"+none, "NoNewPrivs:\t1", "Seccomp:\t2")
			if mapping := strings.Fields(try("read", "/proc/self/uid_map").body); len(mapping) != 3 || mapping[1] == "0" {
				t.Errorf("uid_map = %q, want one user that is not root", mapping)
			}
			try("unshare", "").want(t, 200, "EPERM")
			try("memfd", "").want(t, 200, "failed: ENOSYS")
		})

		t.Run("Tenon's ports and others' functions", func(t *testing.T) {
			for _, address := range []string{s.router, s.admin.URL, s.env["TENON_CONSOLE_URL"]} {
				address = strings.TrimPrefix(address, "http://")
				try("connect", address).want(t, 200, "failed: ECONNREFUSED")
				try("tunnel", address).want(t, 200, "failed: ECONNREFUSED")
			}
			const router = "http://router.fission"
			try("get", router+"/fission-function/"+ns.name+"/own").want(t, 200, "own function")
			try("get", router+".svc.cluster.local/own").want(t, 200, "own function")
			try("get", router+"/fission-function/"+neighbour.name+"/private/intruder").want(t, 200, "status 404")
			try("get", router+"/private/intruder").want(t, 200, "status 404")
			neighbour.get("/private/marker").want(t, 200)
			s.awaitOutput(t, "ran /marker")
			omits(t, s.output.String(), "intruder")
		})

		t.Run("a greedy function harms only itself", func(t *testing.T) {
			traffic := startLoad(t, 1, func() answer { return neighbours("read", "/tmp/neighbours-file") })
			for _, action := range []string{"eat", "eat_shared", "eat_in_children"} {
				try(action, "288").want(t, 500, "ran out of memory (its limit is 192 MiB)")
				try("eat", "64").want(t, 200, "64")
			}
			try("fill", "20").want(t, 200, "failed: ENOSPC")
			neighbours("write", "/tmp/more").want(t, 200, "1")
			try("fork", fmt.Sprint(process.MaxProcesses+50)).want(t, 200, "stopped at")
			neighbours("sh", "echo forked").want(t, 200, "forked")
			equal(t, "the neighbour's answers, all from the instance with its file", len(countBodies(t, traffic.stop(t))), 1)
		})

		t.Run("forks", func(t *testing.T) { testForks(t, s) })

		instances := s.mustHaveProcesses(t)
		t.Run("a new parent and a new launcher", func(t *testing.T) {
			testReplacement(t, s, func() answer { return neighbours("read", "/tmp/neighbours-file") })
		})

		instances = append(instances, s.mustHaveProcesses(t)...)
		s.kill()
		for _, pid := range instances {
			testenv.Eventually(t, func() error { return same(fmt.Sprint("process ", pid, " outlives kill -9"), running(pid), false) })
		}
	})
}

// The server gets a user namespace in which no further ones are allowed.
func TestWithoutASandbox(t *testing.T) {
	t.Parallel()
	unsandboxed := func(flags ...string) *server {
		return &server{
			flags: flags, wrapper: []string{"sh", "-c", `echo 0 >/proc/sys/user/max_user_namespaces && exec "$@"`, "sh"},
			attr: &syscall.SysProcAttr{
				Cloneflags:  syscall.CLONE_NEWUSER,
				UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
				GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
			},
		}
	}
	contains(t, unsandboxed("--router-addr", ":0").startFails(t), "listens on loopback only")
	s := unsandboxed().start(t)
	s.awaitOutput(t, "Warning: no sandbox: functions run with your rights")
	ns := s.tenant(t)
	ns.create(&corev1.Secret{ObjectMeta: ns.meta("s"), StringData: map[string]string{"key": "value"}})
	try := deployProbe(ns, "p", func(f *functionSpec) { f.Secrets = []fissionv1.Reference{{Name: "s"}} })
	try("sh", "cat $TENON_ROOT/secrets/"+ns.name+"/s/key").want(t, 200, "value")
	ns.deploy(function{name: "go", language: golang, code: goSays("compiled")})
	ns.get("/go").want(t, 200, "compiled")

	instances := s.mustHaveProcesses(t)
	s.kill()
	for _, pid := range instances {
		testenv.Eventually(t, func() error { return same("an instance outlives kill -9", running(pid), false) })
	}
}
