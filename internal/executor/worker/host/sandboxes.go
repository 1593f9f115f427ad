package host

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/tenon-faas/tenon/internal/base/datadir"
	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/executor/process"
	"github.com/tenon-faas/tenon/internal/instance/netstack"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/internal/instance/sandbox"
	"github.com/tenon-faas/tenon/internal/store/codecache"
)

const (
	// parentMemory is the limit that a parent sees. Each fork has its instance's own.
	parentMemory = 128 << 20
	// codeRetention is how long unused code is kept. A worker is not told when a function or a tenant is deleted.
	codeRetention = 6 * time.Hour
	// descriptorsPerInstance allows for a sandbox's own nine, and for some connections from each of several routers.
	descriptorsPerInstance = 64
)

// The directories within Options.ScratchDir.
const codeDir, runtimesDir, sandboxesDir, socketsDir = "code", "runtimes", "sandboxes", "sockets"

// openScratch empties the scratch directory of what an earlier run of the container has left, and fills it anew.
func (h *Host) openScratch() (languages *runtimes.Host, err error) {
	for _, name := range []string{codeDir, runtimesDir, sandboxesDir, socketsDir} {
		if err := os.RemoveAll(h.scratch(name)); err != nil {
			return nil, err
		}
	}
	h.code, err = codecache.NewCache(codecache.Options{
		Dir: h.scratch(codeDir), MaxBytes: h.opts.CodeCache, MaxIdle: codeRetention,
	})
	if err != nil {
		return nil, err
	}
	languages, err = runtimes.NewHost(h.scratch(runtimesDir))
	err = errors.Join(err, datadir.MakeReadable(h.scratch(runtimesDir)), os.Mkdir(h.scratch(socketsDir), 0o700))
	return languages, err
}

func (h *Host) scratch(name string) string { return filepath.Join(h.opts.ScratchDir, name) }

// prepareSandboxes finds out whether instances can run here, and starts the parent that they are forked from. Its error
// is the worker's problem.
func (h *Host) prepareSandboxes(languages *runtimes.Host) (err error) {
	raiseDescriptorLimit(uint64(h.opts.MaxInstances) * descriptorsPerInstance)
	hidden := []string{realPath(h.opts.CredentialsDir), realPath(h.opts.ScratchDir)}
	h.runner, err = sandbox.NewContainerRunner(h.scratch(sandboxesDir), hidden)
	if err != nil {
		return fmt.Errorf("no program can be run; does the image have /bin/sh? %w", err)
	}
	h.runner.ResolverLines = netstack.ClusterSearch()
	const fix = "Run tenon doctor to see what the workers' pods need"
	switch {
	case !h.runner.Isolated():
		h.opts.Log.Warn("the trial of a sandbox failed; unlike tenon serve, a worker then runs no function",
			"result", h.runner.Missing())
		return errors.New("this pod cannot make sandboxes, so it runs no function. Its log has the cause. " + fix)
	case !h.runner.HasTun():
		return errors.New("this pod cannot open /dev/net/tun, which a sandbox's network needs. " + fix)
	}
	for _, missing := range h.runner.Missing() {
		h.opts.Log.Warn("a protection is missing", "missing", missing)
	}
	h.backend = &process.Backend{
		Runner: h.runner, Host: languages, CodeDir: h.code.Dir(), SocketDir: h.scratch(socketsDir),
		Memory: executor.Memory{Default: parentMemory}, Disk: h.opts.InstanceDisk, Env: imageVariables(os.Environ()),
		RouterDialer: h.network.routerDialer, Dialer: h.network.dialer,
		Logs: h.records.logs, CPU: h.records.cpu, Log: h.opts.Log, Quiet: true,
	}
	if err := h.backend.Prepare(h.opts.Language); err != nil {
		return fmt.Errorf("the image cannot run %s: %w", h.opts.Language, err)
	}
	h.room = newRoom(h.opts, h.runner)
	return nil
}

// raiseDescriptorLimit lifts the hard limit too, if the pod may. Otherwise the room holds fewer instances.
func raiseDescriptorLimit(wanted uint64) {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) == nil && limit.Max < wanted {
		_ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: wanted, Max: wanted})
	}
}

// realPath resolves the links in a path, such as /var/run, if it exists.
func realPath(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}
