package agent

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"math"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/tenon-faas/tenon/internal/instance/agent/launch"
	"github.com/tenon-faas/tenon/internal/instance/agent/link"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
)

const (
	// maxEnding bounds a launcher's report.
	maxEnding = 400 << 10
	// exitPatience is how long a runtime that has hung up may take to exit.
	exitPatience = time.Second
)

// builtin is one of Tenon's own runtimes, which a launcher starts in the other container.
type builtin struct {
	language runtimes.Language
	sockets  string
	// dir holds the runtime's files.
	dir    string
	cancel context.CancelFunc

	// up is closed once the fields below it are set.
	up       chan struct{}
	err      error
	launcher net.Conn
	// program leads to the program's descriptor 4: a runtime's control, or a task's output.
	program net.Conn
	control *runtimes.Control

	// ended is closed once ending is set, which stays nil if the launcher was killed too.
	ended  chan struct{}
	ending *link.Ending
}

func newBuiltin(opts Options, lose func(*link.Ending)) (*builtin, error) {
	listener, err := net.Listen("unix", opts.Sockets+launch.AgentSocket)
	if err != nil {
		return nil, err
	}
	if err := install(opts.Root); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	ctx, cancel := context.WithCancel(context.Background())
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	b := &builtin{
		language: opts.Language, sockets: opts.Sockets, dir: filepath.Join(opts.Root, link.ToolsDir, string(opts.Language)),
		cancel: cancel, up: make(chan struct{}), ended: make(chan struct{}),
	}
	go func() {
		defer close(b.up)
		b.err = b.start(ctx, listener, lose)
	}()
	return b, nil
}

// install writes the runtimes, and last the launcher, which the other container waits for.
func install(root string) error {
	if _, err := os.Stat(root + link.Launcher); err == nil {
		return errors.New("an agent has run in this pod before")
	}
	if err := runtimes.Install(root + link.ToolsDir); err != nil {
		return err
	}
	path, err := os.Executable()
	if err != nil {
		return err
	}
	self, err := os.Open(path)
	if err != nil {
		return err
	}
	defer self.Close()
	launcher, err := os.OpenFile(root+link.Launcher+".new", os.O_WRONLY|os.O_CREATE, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(launcher, self)
	if err := errors.Join(err, launcher.Close()); err != nil {
		return err
	}
	return os.Rename(launcher.Name(), root+link.Launcher)
}

// start takes the launcher's two connections and then no more, so a function's code finds nobody to talk to.
func (b *builtin) start(ctx context.Context, listener net.Listener, lose func(*link.Ending)) error {
	defer listener.Close()
	var conns [2]net.Conn
	for i := range conns {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		conns[i] = conn
		context.AfterFunc(ctx, func() { _ = conn.Close() })
	}
	_ = listener.Close()
	b.launcher, b.program, b.control = conns[0], conns[1], runtimes.NewControl(conns[1])
	go func() {
		_ = json.NewDecoder(io.LimitReader(b.launcher, maxEnding)).Decode(&b.ending)
		lose(b.ending)
		close(b.ended)
	}()
	if b.language == runtimes.Go || b.language == "" { // a Go function is its own runtime, and a task has none
		return nil
	}
	command := runtimes.Stock(b.language)
	return b.exec(ctx, launch.Command{Argv: command.Argv(b.dir), Env: command.Env, Provisional: true})
}

// settleInterpreter keeps the one that has waited in the pool, unless it had to start with the function's variables.
func (b *builtin) settleInterpreter(ctx context.Context, path string, variables map[string]string) error {
	if !b.language.NeedsRestart(variables) {
		return b.explain(json.NewEncoder(b.launcher).Encode(launch.Command{}))
	}
	if info, err := os.Stat(path); err == nil && !info.IsDir() {
		path = filepath.Dir(path)
	}
	argv, env := runtimes.Stock(b.language).Restart(b.dir, variables)
	return b.exec(ctx, launch.Command{Argv: argv, Env: env, Dir: path})
}

func (b *builtin) exec(ctx context.Context, command launch.Command) error {
	if err := json.NewEncoder(b.launcher).Encode(command); err != nil {
		return err
	}
	return b.explain(b.control.Started(ctx))
}

// explain gives a runtime that has hung up the time to be reported as ended.
func (b *builtin) explain(err error) error {
	if _, own := errors.AsType[*runtimes.CodeError](err); own {
		return refusal{err}
	}
	if err != nil {
		select {
		case <-b.ended:
		case <-time.After(exitPatience):
		}
	}
	return err
}

func (b *builtin) await(ctx context.Context) error {
	if err := wait(ctx, b.up); err != nil {
		return err
	}
	return b.err
}

func (b *builtin) load(ctx context.Context, path string, code *link.Code) error {
	if err := b.await(ctx); err != nil {
		return err
	}
	defer b.control.Close()
	if b.language == runtimes.Go {
		program, err := runtimes.GoProgram(path)
		if err != nil {
			return refusal{err}
		}
		if err := b.exec(ctx, launch.Command{Argv: []string{program}, Env: runtimes.Environ(code.Env)}); err != nil {
			return err
		}
	} else if err := b.settleInterpreter(ctx, path, code.Env); err != nil {
		return err
	}
	return b.explain(b.control.Load(ctx, runtimes.Load{Path: path, Entrypoint: code.Entrypoint, Env: code.Env}))
}

// run has the launcher run a command in dir, in place of a runtime, and waits for its end.
func (b *builtin) run(ctx context.Context, argv []string, dir string) error {
	if err := b.await(ctx); err != nil {
		return err
	}
	if err := json.NewEncoder(b.launcher).Encode(launch.Command{Argv: argv, Dir: dir, Build: true}); err != nil {
		return err
	}
	return wait(ctx, b.ended)
}

func (b *builtin) dial() (net.Conn, error) {
	conn, err := net.Dial("unix", b.sockets+launch.CallsSocket)
	return conn, b.explain(err)
}

func (*builtin) keepAlive() time.Duration { return math.MaxInt64 }

func (b *builtin) stop() { b.cancel() }
