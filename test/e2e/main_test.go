// Package e2e drives the real binary, as its users do.
//
// The files named harness_* hold what the tests share. Those named cluster_* need the build tag
// cluster, and an installation of the chart. The rest run against `tenon serve`, and
// cluster_scenarios_test.go runs many of them on a cluster too.
package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/tenon-faas/tenon/test/testenv"
	"github.com/tenon-faas/tenon/test/testenv/collector"
)

// These variables name binaries that are already built. If only the first is set, that binary is used for both.
const (
	binaryVariable     = "TENON_TEST_BINARY"
	raceBinaryVariable = "TENON_TEST_RACE_BINARY"
)

var (
	// workDir is readable by everyone, since some tests run Tenon as another user.
	workDir string
	// binary is built as `make build` builds it. It runs the commands and the plain servers.
	binary string
	// raceBinary has the race detector if the tests have it. It starts ten times slower than binary.
	raceBinary string

	// launchShared starts the shared server. Under the build tag cluster, it installs the chart instead.
	launchShared = launchWith
	onCluster    bool

	// sharedServer is the server that shared returns, and sharedPlainServer the one that sharedPlain returns. Each is nil
	// until a test asks for it.
	sharedServer, sharedPlainServer *server

	sharedOnce, sharedPlainOnce sync.Once
	sharedErr, sharedPlainErr   error
)

func TestMain(m *testing.M) {
	ctrllog.SetLogger(logr.Discard())
	code, err := run(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// run prepares workDir, runs the tests, and stops what they shared.
func run(m *testing.M) (code int, err error) {
	if workDir, err = os.MkdirTemp("", "tenon-e2e"); err != nil {
		return 0, err
	}
	defer os.RemoveAll(workDir)
	if err := os.Chmod(workDir, 0o755); err != nil {
		return 0, err
	}
	binary, raceBinary = filepath.Join(workDir, "tenon"), filepath.Join(workDir, "tenon-race")
	if err := provideBinaries(); err != nil {
		return 0, err
	}
	code = m.Run()
	closeBrowser()
	for _, s := range []*server{sharedServer, sharedPlainServer} {
		if s != nil {
			err = errors.Join(err, s.stop())
		}
	}
	return code, errors.Join(err, sharedErr, sharedPlainErr)
}

// provideBinaries copies or builds both binaries into workDir, where any user can run them.
func provideBinaries() error {
	built := os.Getenv(binaryVariable)
	if built == "" {
		return cmp.Or(buildTenon(binary, []string{"-ldflags=-w"}, "CGO_ENABLED=0"), buildTenon(raceBinary, buildFlags()))
	}
	builtWithRace := os.Getenv(raceBinaryVariable)
	if builtWithRace == "" {
		raceBinary = binary
		return copyProgram(built, binary)
	}
	return errors.Join(copyProgram(built, binary), copyProgram(builtWithRace, raceBinary))
}

func copyProgram(from, to string) error {
	if out, err := exec.Command("install", "-m", "755", from, to).CombinedOutput(); err != nil {
		return fmt.Errorf("copy %s: %w\n%s", from, err, out)
	}
	return nil
}

func buildTenon(path string, flags []string, environ ...string) error {
	build := exec.Command("go", slices.Concat([]string{"build"}, flags, []string{"-o", path, "../../cmd/tenon"})...)
	build.Env = append(os.Environ(), environ...)
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build: %w\n%s", err, out)
	}
	return os.Chmod(path, 0o755)
}

// buildFlags gives the binary the race detector when the tests have it.
func buildFlags() []string {
	info, _ := debug.ReadBuildInfo()
	if slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return []string{"-race", "-ldflags=-w"}
	}
	return []string{"-ldflags=-w"}
}

// launchWith starts a shared `tenon serve` with an identity config, and has it send spans to sharedCollector.
func launchWith(s *server, identity string) error {
	path := s.dir + "-identity.json"
	s.flags = []string{"--identity-config", path}
	s.environ = []string{
		"OTEL_EXPORTER_OTLP_ENDPOINT=" + sharedCollector.Address, "OTEL_TRACES_SAMPLER=" + sampler, "OTEL_BSP_SCHEDULE_DELAY=100",
	}
	return cmp.Or(os.WriteFile(path, []byte(identity), 0o644), s.launch())
}

// startSharedServices starts the identity providers and the span collector of the shared servers. It returns the
// servers' identity config.
var startSharedServices = sync.OnceValues(func() (identity string, err error) {
	if sharedCollector, err = collector.Start(publicIP()); err != nil {
		return "", err
	}
	return startProviders()
})

// startShared starts a server that lasts until all tests have ended. name is its data directory in workDir.
func startShared(name, program string) (*server, error) {
	identity, err := startSharedServices()
	if err != nil {
		return nil, err
	}
	s := &server{binary: program, dir: filepath.Join(workDir, name), isShared: true}
	if err := launchShared(s, identity); err != nil {
		return nil, err
	}
	return s, nil
}

// shared returns a server for the tests that need no flags and count nothing server-wide. It has the race detector.
func shared(t *testing.T) *server {
	t.Helper()
	sharedOnce.Do(func() { sharedServer, sharedErr = startShared("shared", raceBinary) })
	testenv.Must(t, sharedErr)
	return sharedServer
}

// sharedPlain is like shared, but the server has no race detector, so its instances and builds start much faster. It
// suits a test whose concurrent code paths other tests run too. On a cluster it is the same as shared.
func sharedPlain(t *testing.T) *server {
	t.Helper()
	if onCluster {
		return shared(t)
	}
	sharedPlainOnce.Do(func() { sharedPlainServer, sharedPlainErr = startShared("shared-plain", binary) })
	testenv.Must(t, sharedPlainErr)
	return sharedPlainServer
}

// alone returns a server on which nothing else runs, for a test that needs no flags.
func alone(t *testing.T) *server {
	t.Helper()
	if !onCluster {
		return start(t)
	}
	s := shared(t)
	s.installed.clear(t)
	return s
}

// alonePlain is like alone, but the server has no race detector.
func alonePlain(t *testing.T) *server {
	t.Helper()
	if !onCluster {
		return startPlain(t)
	}
	return alone(t)
}

// publicIP is where a test's own servers listen, so that Tenon can reach them.
func publicIP() string { return cmp.Or(os.Getenv("TENON_TEST_PUBLIC_IP"), "127.0.0.1") }
