package e2e

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/console/admin"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

// installation is implemented by the Helm release on a cluster. The methods of server delegate to it where a cluster
// differs from `tenon serve`.
type installation interface {
	scrapeAll(t *testing.T) map[string]float64
	metric(t *testing.T, series string) float64
	running(t *testing.T) int
	// podsEver returns how many pods the functions of a namespace have had since the suite began.
	podsEver(namespace string) int
	// checkPhase returns nil if every router has seen the namespace in the phase.
	checkPhase(t *testing.T, namespace string, phase tenant.Phase) error
	// checkRoute returns nil if every router has the route.
	checkRoute(t *testing.T, host, path string) error
	restart(t *testing.T)
	clear(t *testing.T)
	// controller returns the URL of a controller's admin listener.
	controller(t *testing.T) string
	// writePlans replaces the plans, and returns the admin URLs of the roles that read them.
	writePlans(t *testing.T, file []byte) []string
	close() error
}

// server is the Tenon under test: a `tenon serve` process or, if installed is set, the chart on a cluster.
type server struct {
	installed installation
	// isShared is set if the server outlasts a test, which must therefore delete its namespaces.
	isShared bool

	// binary is the program to run. If it is blank, the build without the race detector runs.
	binary string
	dir    string
	flags  []string
	// untrusted leaves out --trusted-proxies, so that Tenon ignores the test's X-Forwarded headers.
	untrusted bool
	// defaultLogins leaves out --demo-logins, as --example among the flags does.
	defaultLogins bool
	// environ is added to the test's own environment.
	environ []string
	// wrapper is a command that runs the binary.
	wrapper []string
	attr    *syscall.SysProcAttr

	plans plansFile

	cmd    *exec.Cmd
	output *buffer
	exited chan struct{}
	// env holds the variables of the env file.
	env    map[string]string
	kube   client.WithWatch
	admin  admin.Client
	router string
}

// buffer is a bytes.Buffer that a process can write while a test reads.
type buffer struct {
	mu   sync.Mutex
	data bytes.Buffer
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.String()
}

// tempDir returns a directory that lasts for the test. Unlike t.TempDir, other users can read it.
func tempDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp(workDir, "t")
	testenv.Must(t, errors.Join(err, os.Chmod(dir, 0o755)))
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// start runs a server of the test's own, with the race detector. That takes seconds.
func start(t *testing.T, flags ...string) *server {
	t.Helper()
	return (&server{binary: raceBinary, flags: flags}).start(t)
}

// startPlain is like start, but without the race detector. It suits a test whose concurrent code paths other tests run
// too.
func startPlain(t *testing.T, flags ...string) *server {
	t.Helper()
	return (&server{flags: flags}).start(t)
}

func (s *server) start(t *testing.T) *server {
	t.Helper()
	if s.dir == "" {
		s.dir = filepath.Join(tempDir(t), "data")
	}
	testenv.Must(t, s.launch())
	t.Cleanup(func() {
		if err := s.stop(); err != nil {
			t.Error(err)
		} else if t.Failed() {
			t.Logf("tenon serve printed:\n%s", tail(s.output.String()))
		}
	})
	return s
}

func (s *server) command() *exec.Cmd {
	const free = "127.0.0.1:0"
	argv := slices.Concat(s.wrapper, []string{
		cmp.Or(s.binary, binary), "serve", "--data-dir", s.dir,
		"--console-addr", free, "--router-addr", free, "--admin-addr", free, "--kube-addr", free,
		"--plans-config", s.plans.path(),
		"--client-timeout", "10m", // tests hold a call open by leaving its body unfinished
	})
	if !s.defaultLogins && !slices.Contains(s.flags, "--example") {
		argv = append(argv, "--demo-logins")
	}
	argv = append(argv, s.flags...)
	if !s.untrusted {
		argv = append(argv, "--trusted-proxies", "127.0.0.1")
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = slices.Concat(os.Environ(), []string{"GORACE=atexit_sleep_ms=0"}, s.environ)
	cmd.Dir, cmd.SysProcAttr = workDir, s.attr
	return cmd
}

// launch starts the process, and returns once it serves.
func (s *server) launch() error {
	cmd := s.command()
	output := &buffer{}
	exited := make(chan struct{})
	cmd.Stdout, cmd.Stderr = output, output
	if err := cmd.Start(); err != nil {
		return err
	}
	s.cmd, s.output, s.exited = cmd, output, exited
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	for deadline := time.After(2 * time.Minute); !strings.Contains(output.String(), "Tenon is serving"); {
		select {
		case <-exited:
			return fmt.Errorf("tenon serve ended:\n%s", output)
		case <-deadline:
			s.kill()
			return fmt.Errorf("tenon serve did not get ready:\n%s", output)
		case <-time.After(10 * time.Millisecond):
		}
	}
	return s.connect()
}

var exportLine = regexp.MustCompile(`(?m)^export (\w+)='(.*)'$`)

// connect reads the server's env file, and creates the clients from it.
func (s *server) connect() error {
	data, err := os.ReadFile(filepath.Join(s.dir, "env"))
	if err != nil {
		return err
	}
	s.env = map[string]string{}
	for _, line := range exportLine.FindAllStringSubmatch(string(data), -1) {
		s.env[line[1]] = strings.ReplaceAll(line[2], `'\''`, "'")
	}
	s.router = s.env["TENON_ROUTER_URL"]
	s.admin = admin.Client{URL: s.env["TENON_ADMIN_URL"], Token: s.env["TENON_ADMIN_TOKEN"]}
	config, err := s.restConfig()
	if err != nil {
		return err
	}
	s.kube, err = kube.NewClient(config)
	return err
}

// stop asks the server to exit. It returns an error if the server hangs, fails, or has logged a race, an error or a
// panic.
func (s *server) stop() error {
	if s.installed != nil {
		return s.installed.close()
	}
	select {
	case <-s.exited:
	default:
		_ = s.cmd.Process.Signal(syscall.SIGTERM)
		select {
		case <-s.exited:
		case <-time.After(time.Minute):
			_ = s.cmd.Process.Signal(syscall.SIGQUIT)
			<-s.exited
			return fmt.Errorf("tenon serve did not stop:\n%s", s.output)
		}
	}
	output := s.output.String()
	if err := checkOutput(output); err != nil {
		return err
	}
	if state := s.cmd.ProcessState; state.ExitCode() > 0 {
		return fmt.Errorf("tenon serve: %s\n%s", state, tail(output))
	}
	return nil
}

// checkOutput returns an error if a server's output shows a data race, an error or a panic.
func checkOutput(output string) error {
	for _, sign := range []string{"DATA RACE", "level=ERROR", "http: panic", "\npanic: ", "\nfatal error: "} {
		if at := strings.Index(output, sign); at >= 0 {
			return fmt.Errorf("the server printed:\n%.6000s", output[max(0, at-200):])
		}
	}
	return nil
}

func (s *server) kill() {
	_ = s.cmd.Process.Kill()
	<-s.exited
}

// crash ends the server as kill -9 does, and starts it again.
func (s *server) crash(t *testing.T) {
	t.Helper()
	if s.installed != nil {
		s.installed.restart(t)
		return
	}
	s.kill()
	testenv.Must(t, errors.Join(s.stop(), s.launch()))
}

// startFails runs a server that must refuse to start, and returns its output.
func (s *server) startFails(t *testing.T) string {
	t.Helper()
	if s.dir == "" {
		s.dir = filepath.Join(tempDir(t), "data")
	}
	if err := s.launch(); err == nil {
		s.kill()
		t.Fatalf("tenon serve %v started", s.flags)
	}
	if s.cmd.ProcessState.Success() {
		t.Error("the exit code is 0")
	}
	return s.output.String()
}

// metric returns one series of /metrics, such as `name{label="value"}`.
func (s *server) metric(t *testing.T, series string) float64 {
	t.Helper()
	if s.installed != nil {
		return s.installed.metric(t, series)
	}
	value, ok := s.series(t)[series]
	if !ok {
		t.Fatalf("/metrics has no %s", series)
	}
	return value
}

// series returns every series of /metrics. On a cluster the values are summed over the controllers and routers.
func (s *server) series(t *testing.T) map[string]float64 {
	t.Helper()
	if s.installed != nil {
		return s.installed.scrapeAll(t)
	}
	return scrape(t.Context(), s.admin.URL, "Authorization", "Bearer "+s.admin.Token)
}

// scrape returns the series of one admin listener, or none if it does not answer. The series that name tenants need a
// token in headers.
func scrape(ctx context.Context, adminURL string, headers ...string) map[string]float64 {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	all := map[string]float64{}
	for line := range strings.Lines(fetch(ctx, "GET", adminURL+"/metrics", nil, headers...).body) {
		at := strings.LastIndexByte(line, ' ')
		if value, err := strconv.ParseFloat(strings.TrimSpace(line[at+1:]), 64); err == nil && at > 0 {
			all[line[:at]] = value
		}
	}
	return all
}

func (s *server) awaitMetric(t *testing.T, series string, want float64) {
	t.Helper()
	testenv.Eventually(t, func() error { return same(series, s.metric(t, series), want) })
}

func (s *server) awaitOutput(t *testing.T, want string) {
	t.Helper()
	testenv.Eventually(t, func() error { return lacks(s.output.String(), want) })
}

// running counts the processes, or the pods and the sandboxes in workers, that there are for functions.
func (s *server) running(t *testing.T) int {
	t.Helper()
	if s.installed != nil {
		return s.installed.running(t)
	}
	return len(s.sandboxed(t))
}

// sandboxed returns the server's descendants but for the launcher and the parents.
func (s *server) sandboxed(t *testing.T) []int {
	t.Helper()
	return slices.DeleteFunc(s.processes(t), func(pid int) bool { return !s.isSandboxed(pid) })
}

// isSandboxed is true for every process on a system that has no namespaces. Elsewhere it is false for one that has
// ended, such as a probe of an interpreter.
func (s *server) isSandboxed(pid int) bool {
	own := processNamespace(s.cmd.Process.Pid, "pid")
	its := processNamespace(pid, "pid")
	return own == "" || its != "" && its != own
}

func processNamespace(pid int, kind string) string {
	name, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/%s", pid, kind)) // or it has ended
	return name
}

// processes returns the IDs of all the server's descendants.
func (s *server) processes(t *testing.T) []int {
	t.Helper()
	out, err := exec.Command(testenv.Program(t, "ps"), "-A", "-o", "pid=,ppid=").Output()
	testenv.Must(t, err)
	children := map[int][]int{}
	for line := range strings.Lines(string(out)) {
		var pid, parent int
		_, err := fmt.Sscan(line, &pid, &parent)
		testenv.Must(t, err)
		children[parent] = append(children[parent], pid)
	}
	all := children[s.cmd.Process.Pid]
	for i := 0; i < len(all); i++ {
		all = append(all, children[all[i]]...)
	}
	return all
}

// mustHaveProcesses is like processes, but ends the test if there are none, so that a loop over them checks something.
func (s *server) mustHaveProcesses(t *testing.T) []int {
	t.Helper()
	pids := s.processes(t)
	if len(pids) == 0 {
		t.Fatal("the server has no child process")
	}
	return pids
}

// running reports whether a process is alive. A zombie counts as dead, because a container's first process may never
// reap it.
func running(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err == nil {
		return !bytes.Contains(stat, []byte(") Z "))
	}
	return syscall.Kill(pid, 0) == nil
}

// routerCount is the number of routers. A limit that each router enforces alone is multiplied by it.
func routerCount() int {
	if onCluster {
		return 2
	}
	return 1
}

// controller returns the URL of a controller's admin listener.
func (s *server) controller(t *testing.T) string {
	if s.installed != nil {
		return s.installed.controller(t)
	}
	return s.admin.URL
}

// admins returns the admin listener of every process that has tenants.
func (s *server) admins(t *testing.T) []string {
	t.Helper()
	if s.installed == nil {
		return []string{s.admin.URL}
	}
	s.plans.mu.Lock()
	defer s.plans.mu.Unlock()
	return s.installed.writePlans(t, s.plans.file()) // rewrites the plans unchanged, only to get the URLs
}

func (b *buffer) await(t *testing.T, texts ...string) {
	t.Helper()
	testenv.Eventually(t, func() error { return lacks(b.String(), texts...) })
}

// restConfig returns the administrator's config for the Kubernetes API, with no client-side rate limit.
func (s *server) restConfig() (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = s.env["KUBECONFIG"] // blank on a cluster
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	if err == nil {
		config.QPS = -1
	}
	return config, err
}
