package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tenon-faas/tenon/internal/base/output"
	"github.com/tenon-faas/tenon/internal/instance/sandbox/launcher"
)

const (
	// replyTimeout bounds each request to a launcher, none of which runs untrusted code.
	replyTimeout = time.Minute
	// lastExitsTimeout bounds the wait for the end of a killed launcher's socket, which a child of its may still hold.
	lastExitsTimeout = time.Second
	// maxComplaint is how much of a launcher's last output is kept.
	maxComplaint = 1024
)

// launchers keeps one launcher, and starts another when that has ended.
type launchers struct {
	// mu guards the fields below, and is held while a launcher starts.
	mu     sync.Mutex
	last   *connection
	closed bool
}

func (l *launchers) current() (*connection, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return nil, errors.New("the runner is closed")
	}
	if l.last != nil && !l.last.isGone() {
		return l.last, nil
	}
	var err error
	l.last, err = startLauncher()
	return l.last, err
}

// retry calls ask again with a new launcher, if the first has ended.
func (l *launchers) retry(ask func(*connection) error) error {
	var err error
	for range 2 {
		var c *connection
		if c, err = l.current(); err == nil {
			err = ask(c)
		}
		if !errors.Is(err, ErrLauncherGone) {
			break
		}
	}
	return err
}

func (l *launchers) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	if l.last != nil {
		l.last.kill()
	}
}

// connection is this process's side of one launcher.
type connection struct {
	cmd      *exec.Cmd
	requests launcher.Socket
	printed  *output.Tail
	// gone is closed when the launcher has ended, and all exits that it has reported have been passed on.
	gone chan struct{}

	// mu guards the fields below.
	mu     sync.Mutex
	lastID uint64
	exits  map[uint64]chan syscall.WaitStatus
}

func startLauncher() (*connection, error) {
	cat, err := findCat()
	if err != nil {
		return nil, err
	}
	requests, theirFD, err := launcher.SocketPair(unix.SOCK_SEQPACKET)
	if err != nil {
		return nil, err
	}
	theirs := os.NewFile(uintptr(theirFD), "socket")
	defer theirs.Close()
	c := &connection{
		requests: requests, printed: output.NewTail(maxComplaint), gone: make(chan struct{}),
		exits: map[uint64]chan syscall.WaitStatus{},
	}
	// /proc/self/exe stays valid when the binary is replaced on disk.
	c.cmd = &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{launcher.Name}, Env: launcher.Environ(cat),
		Stderr: c.printed, ExtraFiles: []*os.File{theirs}, SysProcAttr: launcherAttributes(),
	}
	if err := c.cmd.Start(); err != nil {
		return nil, errors.Join(fmt.Errorf("start the launcher: %w", err), requests.Close())
	}
	go c.readExits()
	return c, nil
}

// findCat returns a path that sandboxes can see. NixOS has no /bin/cat.
func findCat() (string, error) {
	if path, err := exec.LookPath("/bin/cat"); err == nil {
		return path, nil
	}
	path, err := exec.LookPath("cat")
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// launcherAttributes gives the launcher of an ordinary user a user namespace, and capabilities over that alone.
func launcherAttributes() *syscall.SysProcAttr {
	attributes := &syscall.SysProcAttr{
		Setsid:     true,
		Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS,
	}
	if os.Geteuid() == 0 {
		return attributes
	}
	attributes.Cloneflags |= unix.CLONE_NEWUSER
	attributes.UidMappings = []syscall.SysProcIDMap{{ContainerID: launcher.UserID, HostID: os.Geteuid(), Size: 1}}
	attributes.GidMappings = []syscall.SysProcIDMap{{ContainerID: launcher.UserID, HostID: os.Getegid(), Size: 1}}
	attributes.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_SYS_CHROOT, unix.CAP_SETPCAP}
	return attributes
}

func (c *connection) readExits() {
	defer c.requests.Close() // last, so that a request that finds it closed also finds gone closed
	defer close(c.gone)
	for buffer := make([]byte, launcher.MaxReply); ; {
		message, _, err := c.requests.Receive(buffer)
		var exit launcher.Exit
		if err != nil || json.Unmarshal(message, &exit) != nil {
			break
		}
		if waiter := c.takeExit(exit.ID); waiter != nil {
			waiter <- syscall.WaitStatus(exit.Status)
		}
	}
	_ = c.cmd.Process.Kill() // or it has ended
	_ = c.cmd.Wait()         // printed tells more
}

// expectExit returns an ID for a Start, and the channel that gets its program's status.
func (c *connection) expectExit() (uint64, <-chan syscall.WaitStatus) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastID++
	c.exits[c.lastID] = make(chan syscall.WaitStatus, 1)
	return c.lastID, c.exits[c.lastID]
}

func (c *connection) takeExit(id uint64) chan<- syscall.WaitStatus {
	c.mu.Lock()
	defer c.mu.Unlock()
	waiter := c.exits[id]
	delete(c.exits, id)
	return waiter
}

func (c *connection) isGone() bool {
	select {
	case <-c.gone:
		return true
	default:
		return false
	}
}

func (c *connection) kill() {
	_ = c.cmd.Process.Kill() // or it has ended
	_ = c.requests.SetReadDeadline(time.Now().Add(lastExitsTimeout))
	<-c.gone
}

// answer is a Reply, and the descriptors that came with it.
type answer struct {
	launcher.Reply
	descriptors []int
}

// ask sends one request. A launcher that does not answer is ended, so that the next request gets a new one.
func (c *connection) ask(request launcher.Request, descriptors ...int) (answer, error) {
	stream, theirs, err := launcher.SocketPair(unix.SOCK_STREAM)
	if err != nil {
		return answer{}, err
	}
	defer stream.Close()
	watchdog := time.AfterFunc(replyTimeout, c.kill)
	defer watchdog.Stop()
	err = c.requests.Send([]byte{0}, append([]int{theirs}, descriptors...)...)
	launcher.CloseAll(theirs)
	if err == nil {
		err = json.NewEncoder(stream).Encode(request)
	}
	var a answer
	var message []byte
	if err == nil {
		message, a.descriptors, err = stream.Receive(make([]byte, launcher.MaxReply))
	}
	if hasHungUp(err) || err != nil && c.isGone() {
		c.kill()
		return a, fmt.Errorf("%w: %s", ErrLauncherGone, c.printed)
	}
	if err == nil {
		err = json.Unmarshal(message, &a.Reply)
	}
	switch {
	case a.BadProgram:
		return a, &ProgramError{a.Error}
	case a.Error != "":
		return a, errors.New(a.Error)
	}
	return a, err
}

func hasHungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, unix.EPIPE) || errors.Is(err, unix.ECONNRESET)
}
