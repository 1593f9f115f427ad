package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/tenon-faas/tenon/internal/base/output"
	"github.com/tenon-faas/tenon/internal/base/shell"
	"github.com/tenon-faas/tenon/internal/instance/sandbox/supervisor"
)

// Box is one sandbox. Attach and Exec may each be called once, and not at the same time.
type Box struct {
	Network Network
	// RuntimeDir is where the program finds Spec.Runtime.
	RuntimeDir string

	supervisor *os.Process
	control    *net.UnixConn
	codeRoot   string
	limits     Limits
	// home stands in for the root directory when there is no isolation.
	home    string
	replies chan supervisor.Reply
	done    chan struct{}
	exit    output.Exit
	cpu     atomic.Int64
}

// Attached says where the program finds the directories that Attach has given it.
type Attached struct{ Code, Cache string }

// Attach gives the sandbox the directories code and cache of Spec.CodeRoot, read-only. cache may be empty. Attach must
// be called before any tenant's code runs. files maps absolute paths to contents.
func (b *Box) Attach(code, cache string, files map[string][]byte) (Attached, error) {
	if !filepath.IsLocal(code) || cache != "" && !filepath.IsLocal(cache) {
		return Attached{}, fmt.Errorf("%q or %q is outside the code root", code, cache)
	}
	paths := Attached{Code: supervisor.CodeDir, Cache: supervisor.CacheDir}
	if b.home != "" {
		paths = Attached{Code: filepath.Join(b.codeRoot, code), Cache: filepath.Join(b.codeRoot, cache)}
	}
	if cache == "" {
		paths.Cache = ""
	}
	return paths, b.send(supervisor.Command{Attach: &supervisor.Attach{Dir: code, Cache: cache, Files: files}})
}

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*=`)

// Reset kills the program, so that another can be started with the same files. It must come before Attach.
func (b *Box) Reset() error { return b.send(supervisor.Command{Reset: true}) }

// Terminate sends SIGTERM to the program, if one runs, and does not wait.
func (b *Box) Terminate() {
	_ = b.control.SetWriteDeadline(time.Now().Add(replyTimeout))
	_ = json.NewEncoder(b.control).Encode(supervisor.Command{Terminate: true}) // or the sandbox has ended
}

// Exec starts the program in /tmp. Of env, it gets the variables whose names a shell accepts.
func (b *Box) Exec(argv, env []string) error { return b.ExecIn(b.home+"/tmp", argv, env) }

// ExecIn is Exec in another working directory.
func (b *Box) ExecIn(dir string, argv, env []string) error {
	var script strings.Builder
	for _, variable := range append(b.environment(), env...) {
		if variableName.MatchString(variable) {
			script.WriteString("export " + shell.Quote(variable) + "\n")
		}
	}
	script.WriteString("cd " + shell.Quote(dir) + " && exec")
	for _, arg := range argv {
		script.WriteString(" " + shell.Quote(arg))
	}
	script.WriteString(" </dev/null\n")
	return b.send(supervisor.Command{Exec: &supervisor.Exec{Script: script.String()}})
}

func (b *Box) environment() []string {
	env := []string{
		"PATH=/usr/local/bin:/usr/bin:/bin", "LANG=C.UTF-8",
		"HOME=" + b.home + "/tmp", "TMPDIR=" + b.home + "/tmp", "TENON_ROOT=" + b.home,
	}
	if b.Network.Proxy == nil {
		return env
	}
	proxy := fmt.Sprintf("http://127.0.0.1:%d", supervisor.ProxyPort)
	const direct = "localhost,127.0.0.1,router.fission,router.fission.svc,router.fission.svc.cluster.local"
	return append(env,
		"HTTP_PROXY="+proxy, "HTTPS_PROXY="+proxy, "NO_PROXY="+direct,
		"http_proxy="+proxy, "https_proxy="+proxy, "no_proxy="+direct, "NODE_USE_ENV_PROXY=1")
}

func (b *Box) send(command supervisor.Command) error {
	_ = b.control.SetWriteDeadline(time.Now().Add(replyTimeout))
	if err := json.NewEncoder(b.control).Encode(command); err != nil {
		return fmt.Errorf("the sandbox has ended: %w", err)
	}
	select {
	case reply, ok := <-b.replies:
		if !ok {
			return errors.New("the sandbox has ended")
		}
		if reply.Error != "" {
			return errors.New(reply.Error)
		}
		return nil
	case <-time.After(replyTimeout):
		return errors.New("the sandbox does not answer")
	}
}

// readReplies reads the supervisor's replies until it is gone, and then cleans up the sandbox.
func (b *Box) readReplies(control io.Reader, printed *pipes) {
	b.exit = output.Exit{Signal: syscall.SIGKILL.String()}
	for in := json.NewDecoder(control); ; {
		var reply supervisor.Reply
		if in.Decode(&reply) != nil {
			break
		}
		if e := reply.Exit; e != nil {
			b.exit = output.Exit{Code: e.Code, Signal: e.Signal, OutOfMemory: e.OutOfMemory}
			break
		}
		b.replies <- reply
	}
	b.exit.MemoryLimit = b.limits.Memory
	close(b.replies)
	_ = b.control.Close()
	_ = syscall.Kill(-b.supervisor.Pid, syscall.SIGKILL) // not yet reaped, so the id is still ours
	_, _ = b.supervisor.Wait()

	printed.drain()
	_ = os.RemoveAll(b.home)
	close(b.done)
}

// Kill ends every process of the sandbox, and returns when they are gone.
func (b *Box) Kill() {
	select {
	case <-b.done:
	default:
		_ = b.Resume()
	}
	_ = b.control.Close()
	<-b.done
}

// Done is closed when every process is gone and all output has been written.
func (b *Box) Done() <-chan struct{} { return b.done }

// Exit returns how the program ended. It is valid once Done is closed.
func (b *Box) Exit() output.Exit { return b.exit }
