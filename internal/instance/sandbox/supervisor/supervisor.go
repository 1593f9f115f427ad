package supervisor

import (
	"encoding/json"
	"errors"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
)

func init() {
	if len(os.Args) == 0 || os.Args[0] != Name {
		return
	}
	s := &supervisor{control: os.NewFile(controlFD, "control")}
	var l Launch
	if len(os.Args) > 1 && json.Unmarshal([]byte(os.Args[1]), &l) == nil {
		pid, err := launch(l)
		s.reply(Reply{Pid: pid}, err, nil)
		syscall.Exit(0)
	}
	s.serve()
	s.quit()
}

type supervisor struct {
	control *os.File
	setup   Setup
	// replyMu keeps replies whole and in order. end takes it and never releases it.
	replyMu sync.Mutex

	// Only serve uses these. program is nil before an Exec, and after a Reset.
	program  *program
	attached bool
}

// program is the process that an Exec has started.
type program struct {
	pid int
	// discarded is set by a Reset. The program's exit then does not end the sandbox.
	discarded atomic.Bool
	reaped    chan struct{}
}

// serve returns when the parent closes the socket, or dies.
func (s *supervisor) serve() {
	in := json.NewDecoder(s.control)
	if in.Decode(&s.setup) != nil {
		return
	}
	for fd := controlFD; fd <= controlFD+s.setup.Descriptors; fd++ {
		syscall.CloseOnExec(fd)
	}
	var network network
	var err error
	if s.setup.Isolated {
		network, err = isolate(s.setup)
	}
	s.reply(Reply{Tun: network.tun}, err, network.descriptors)
	for err == nil {
		var command Command
		if in.Decode(&command) != nil {
			return
		}
		if command.Terminate {
			s.terminate()
			continue
		}
		s.replyMu.Lock() // an Exec is answered before its end is reported
		switch {
		case command.Attach != nil:
			err = s.attach(*command.Attach)
		case command.Exec != nil:
			err = s.exec(command.Exec.Script)
		case command.Reset:
			err = s.reset()
		}
		s.closeDescriptors()
		s.reply(Reply{}, err, nil)
		s.replyMu.Unlock()
	}
}

// network holds the descriptors that go to the parent.
type network struct {
	descriptors []int
	tun         bool
}

func (s *supervisor) reply(r Reply, err error, descriptors []int) {
	if err != nil {
		r.Error = err.Error()
	}
	line, _ := json.Marshal(r) // a Reply always encodes
	var rights []byte
	if len(descriptors) > 0 {
		rights = syscall.UnixRights(descriptors...)
	}
	if syscall.Sendmsg(controlFD, append(line, '\n'), rights, nil, 0) != nil {
		s.quit()
	}
	closeAll(descriptors...)
}

func (s *supervisor) terminate() {
	if s.program != nil {
		_ = syscall.Kill(s.program.pid, syscall.SIGTERM)
	}
}

func (s *supervisor) reset() error {
	if s.attached || s.program == nil {
		return errors.New("a sandbox can be reset only after Exec, and before Attach")
	}
	old := s.program
	s.program = nil
	old.discarded.Store(true)
	if err := syscall.Kill(old.pid, syscall.SIGKILL); err != nil {
		return err
	}
	<-old.reaped
	return nil
}

// closeDescriptors closes the supervisor's copies of the program's descriptors, once no Reset can follow. The parent
// then sees them close as soon as the program ends.
func (s *supervisor) closeDescriptors() {
	if !s.attached || s.program == nil {
		return
	}
	for i := range s.setup.Descriptors {
		closeAll(controlFD + 1 + i)
	}
	s.setup.Descriptors = 0
}

func (s *supervisor) attach(a Attach) error {
	s.attached = true
	if err := writeFiles(s.setup.Home, a.Files); err != nil || !s.setup.Isolated {
		return err
	}
	return mountCode(a.Dir, a.Cache)
}

func writeFiles(root string, files map[string][]byte) error {
	for name, content := range files {
		if err := errors.Join(os.MkdirAll(root+parentOf(name), 0o755),
			os.WriteFile(root+name, content, 0o444)); err != nil {
			return err
		}
	}
	return nil
}

// parentOf takes a clean, absolute path.
func parentOf(name string) string { return name[:strings.LastIndexByte(name, '/')] }

// exec starts a shell that waits for its script. So the limits can be set on it
// from outside before anything runs, without binding the supervisor itself.
func (s *supervisor) exec(script string) error {
	stdin, feed, err := os.Pipe()
	if err != nil {
		return err
	}
	files := []uintptr{stdin.Fd(), uintptr(syscall.Stdout), uintptr(syscall.Stderr)}
	for i := range s.setup.Descriptors {
		files = append(files, uintptr(controlFD+1+i))
	}
	spawn := func() (int, error) {
		return syscall.ForkExec("/bin/sh", []string{"sh", "-s"}, &syscall.ProcAttr{Files: files, Env: []string{}})
	}
	p := &program{reaped: make(chan struct{})}
	if s.setup.Isolated {
		p.pid, err = spawnConfined(s.setup, spawn, p.reaped, s.end)
	} else {
		p.pid, err = spawn()
	}
	if err = errors.Join(err, stdin.Close()); err != nil {
		return err
	}
	s.program = p
	go s.reap(p)
	_, err = feed.WriteString(script)
	return errors.Join(err, feed.Close())
}

// reap collects orphans until the program itself ends.
func (s *supervisor) reap(p *program) {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		switch {
		case err != nil && !errors.Is(err, syscall.EINTR):
			s.quit()
		case pid == p.pid:
			close(p.reaped)
			if !p.discarded.Load() {
				s.end(exitOf(status))
			}
			return
		}
	}
}

func exitOf(status syscall.WaitStatus) Exit {
	if status.Signaled() {
		return Exit{Signal: status.Signal().String()}
	}
	return Exit{Code: status.ExitStatus()}
}

// end reports the program's exit, and does not return.
func (s *supervisor) end(exit Exit) {
	s.replyMu.Lock()
	s.reply(Reply{Exit: &exit}, nil, nil)
	s.quit()
}

// quit ends every process of the sandbox. A pid namespace dies with its first
// process; without one, the process group is the best there is.
func (s *supervisor) quit() {
	if !s.setup.Isolated {
		_ = syscall.Kill(-os.Getpid(), syscall.SIGKILL)
	}
	syscall.Exit(0)
}

func closeAll(descriptors ...int) {
	for _, fd := range descriptors {
		_ = syscall.Close(fd)
	}
}
