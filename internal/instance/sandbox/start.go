package sandbox

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/tenon-faas/tenon/internal/base/socket"
	"github.com/tenon-faas/tenon/internal/instance/sandbox/supervisor"
)

// replyTimeout bounds each step of a supervisor, none of which runs untrusted code.
const replyTimeout = time.Minute

// Start builds a sandbox. Nothing runs in it until Box.Exec.
func (r *Runner) Start(spec Spec) (*Box, error) {
	b := &Box{
		RuntimeDir: supervisor.RuntimeDir, codeRoot: spec.CodeRoot, limits: spec.Limits,
		replies: make(chan supervisor.Reply, 1), done: make(chan struct{}),
	}
	if !r.isolated {
		b.RuntimeDir = spec.Runtime
		var err error
		if b.home, err = os.MkdirTemp(r.scratch, "home"); err != nil {
			return nil, err
		}
		if err := os.Mkdir(filepath.Join(b.home, "tmp"), 0o700); err != nil {
			return nil, err
		}
	}
	printed, err := r.spawn(b, spec)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start a sandbox: %w", err), os.RemoveAll(b.home))
	}
	b.LowerPriority(spec.Nice)
	rest, err := b.setUp(supervisor.Setup{
		Isolated: r.isolated, Home: b.home, DropRoot: os.Geteuid() == 0,
		ReadOnly: append(systemPaths(), spec.ReadOnly...), Runtime: spec.Runtime, Hidden: r.hidden,
		CodeRoot: spec.CodeRoot,
		Network:  spec.Network, Descriptors: len(spec.Files), Limits: spec.Limits, Seccomp: r.seccomp,
		Nice: spec.Nice / 2,
	})
	go b.readReplies(rest, printed)
	if err != nil {
		b.Kill()
		b.Network.Close()
		return nil, fmt.Errorf("set up a sandbox: %w", err)
	}
	return b, nil
}

// spawn starts the supervisor, and returns the pipes that carry its output.
func (r *Runner) spawn(b *Box, spec Spec) (*pipes, error) {
	self, err := executable()
	if err != nil {
		return nil, err
	}
	control, theirs, err := socket.Pair()
	if err != nil {
		return nil, err
	}
	printed, err := openPipes(spec)
	if err != nil {
		return nil, errors.Join(err, control.Close(), theirs.Close())
	}

	b.control = control
	cmd := &exec.Cmd{
		Path: self, Args: []string{supervisor.Name}, Env: []string{"GOMAXPROCS=1"},
		Stdout: printed.sinks[0], Stderr: printed.sinks[len(printed.sinks)-1],
		ExtraFiles:  append([]*os.File{theirs}, spec.Files...),
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if r.isolated {
		launch, _ := json.Marshal(supervisor.Launch{HostID: r.hostID(), Descriptors: len(spec.Files)})
		cmd.Args = append(cmd.Args, string(launch))
	}
	err = cmd.Start()
	_ = theirs.Close()
	printed.closeSinks()
	b.supervisor = cmd.Process
	if err == nil && r.isolated {
		b.supervisor, err = launched(cmd, control)
	}
	if err != nil {
		printed.drain()
		return nil, errors.Join(err, control.Close())
	}
	return printed, nil
}

// launched returns the supervisor that a launcher has started, which is this process's child too.
func launched(launcher *exec.Cmd, control io.Reader) (*os.Process, error) {
	var reply supervisor.Reply
	err := json.NewDecoder(control).Decode(&reply)
	_ = launcher.Wait()
	if err != nil {
		return nil, err
	}
	if reply.Error != "" {
		return nil, errors.New(reply.Error)
	}
	return os.FindProcess(reply.Pid)
}

// setUp sends the Setup and takes its reply. It returns the rest of the stream.
func (b *Box) setUp(setup supervisor.Setup) (io.Reader, error) {
	_ = b.control.SetDeadline(time.Now().Add(replyTimeout))
	defer func() { _ = b.control.SetDeadline(time.Time{}) }()
	if err := json.NewEncoder(b.control).Encode(setup); err != nil {
		return b.control, err
	}
	head, rights := make([]byte, 1), make([]byte, syscall.CmsgSpace(2*4))
	n, rightsLen, _, _, err := b.control.ReadMsgUnix(head, rights)
	if err != nil {
		return b.control, err
	}
	stream := bufio.NewReaderSize(io.MultiReader(bytes.NewReader(head[:n]), b.control), 256)
	line, err := stream.ReadBytes('\n')
	var reply supervisor.Reply
	if err == nil {
		err = json.Unmarshal(line, &reply)
	}
	if reply.Error != "" {
		err = errors.New(reply.Error)
	}
	return stream, errors.Join(err, b.Network.receive(rights[:rightsLen], reply.Tun))
}

// Network holds the host's ends of a sandbox's network. All are nil where there is no isolation. The caller of
// Runner.Start must close them.
type Network struct {
	// Router accepts the connections to router.fission.
	Router net.Listener
	// Tun carries every other IP packet. If it is nil, there is Proxy.
	Tun *os.File
	// Proxy accepts the connections to $HTTP_PROXY.
	Proxy net.Listener
}

func (n *Network) receive(rights []byte, tun bool) error {
	messages, err := syscall.ParseSocketControlMessage(rights)
	if err != nil || len(messages) == 0 {
		return err
	}
	fds, err := syscall.ParseUnixRights(&messages[0])
	if err != nil {
		return err
	}
	if len(fds) != 2 {
		for _, fd := range fds {
			_ = syscall.Close(fd)
		}
		return errors.New("too many open files")
	}
	var second error
	if tun {
		n.Tun = os.NewFile(uintptr(fds[1]), "tun")
	} else {
		n.Proxy, second = listener(fds[1])
	}
	n.Router, err = listener(fds[0])
	return errors.Join(err, second)
}

func listener(fd int) (net.Listener, error) {
	f := os.NewFile(uintptr(fd), "listener")
	defer f.Close()
	return net.FileListener(f)
}

// Close closes all of n.
func (n *Network) Close() {
	for _, l := range []net.Listener{n.Router, n.Proxy} {
		if l != nil {
			_ = l.Close()
		}
	}
	if n.Tun != nil {
		_ = n.Tun.Close()
	}
}
