package governor

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

// signalRounds bounds the listings that one signal takes. A process that is sent SIGSTOP or SIGKILL forks no more, so
// only a chain of forks that outruns the signals needs more than two.
const signalRounds = 16

// processes is the processes of one sandbox, but for its process 1. They are reached through the sandbox's own /proc,
// where each has a name, so that a pid that the host uses again is never mistaken for one of them.
//
// With no sandbox it is the program alone, and signals go to its process group.
type processes struct {
	// init and program are the host's pids. init is 0 with no sandbox.
	init, program int
	programName   func() string
	// proc and scratch are descriptors of /proc and /tmp. scratch is -1 with no sandbox.
	proc, scratch int
}

func openProcesses(init, program int) (*processes, error) {
	if program <= 1 {
		return nil, errors.New("there is no program")
	}
	p := &processes{init: init, program: program, proc: -1, scratch: -1}
	p.programName = sync.OnceValue(p.findProgramName)
	if err := p.open(); err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

func (p *processes) open() (err error) {
	if !p.isolated() {
		p.proc, err = openDir(unix.AT_FDCWD, "/proc")
		return err
	}
	host := "/proc/" + strconv.Itoa(p.init)
	if p.proc, err = openDir(unix.AT_FDCWD, host+"/root/proc"); err != nil {
		return err
	}
	if p.scratch, err = openDir(unix.AT_FDCWD, host+"/root/tmp"); err != nil {
		return err
	}
	// Every process in this /proc will be sent signals, so it must not be the host's or another sandbox's.
	var want, got unix.Stat_t
	if err := errors.Join(unix.Stat(host+"/ns/pid", &want), unix.Fstatat(p.proc, "1/ns/pid", &got, 0)); err != nil {
		return fmt.Errorf("find its pid namespace: %w", err)
	}
	showsTenon := unix.Fstatat(p.proc, "self", &unix.Stat_t{}, 0) == nil
	if want.Ino != got.Ino || showsTenon {
		return errors.New("it has no /proc of its own")
	}
	return nil
}

func (p *processes) isolated() bool { return p.init != 0 }

func (p *processes) close() {
	for _, fd := range []int{p.proc, p.scratch} {
		if fd >= 0 {
			_ = unix.Close(fd)
		}
	}
}

// findProgramName returns the program's pid within the sandbox, or "" if it has ended.
func (p *processes) findProgramName() string {
	if !p.isolated() {
		return strconv.Itoa(p.program)
	}
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(p.program) + "/status")
	for line := range bytes.Lines(status) {
		if bytes.HasPrefix(line, []byte("NSpid:")) {
			pids := bytes.Fields(line)
			return string(pids[len(pids)-1])
		}
	}
	return ""
}

// list returns the name of each process.
func (p *processes) list() ([]string, error) {
	if !p.isolated() {
		return []string{p.programName()}, nil
	}
	names, err := listNumbers(p.proc, ".")
	return slices.DeleteFunc(names, func(name string) bool { return name == "1" }), err
}

// hostPids returns the host's pids of the program, of the orphans, and of their descendants, up to a limit.
func (p *processes) hostPids(limit int) []int {
	pids := []int{p.init, p.program}
	for i := 0; i < len(pids); i++ {
		for _, child := range childrenOf(pids[i]) {
			if len(pids) <= limit && !slices.Contains(pids, child) {
				pids = append(pids, child)
			}
		}
	}
	return pids[1:]
}

func childrenOf(pid int) []int {
	tasks := "/proc/" + strconv.Itoa(pid) + "/task/"
	threads, _ := listNumbers(unix.AT_FDCWD, tasks) // a process may end at any moment
	var children []int
	for _, thread := range threads {
		list, _ := readFile(unix.AT_FDCWD, tasks+thread+"/children")
		for field := range bytes.FieldsSeq(list) {
			if child, err := strconv.Atoi(string(field)); err == nil {
				children = append(children, child)
			}
		}
	}
	return children
}

// signalAll also reaches the processes that are forked meanwhile.
func (p *processes) signalAll(signal unix.Signal) error {
	if !p.isolated() {
		return unlessGone(unix.Kill(-p.program, signal))
	}
	sent := map[string]bool{}
	for range signalRounds {
		names, err := p.list()
		before := len(sent)
		for _, name := range names {
			if !sent[name] {
				sent[name] = true
				err = errors.Join(err, unlessGone(p.signal(name, signal)))
			}
		}
		if err != nil || len(sent) == before || signal == unix.SIGCONT {
			return unlessGone(err)
		}
	}
	return nil
}

func (p *processes) signal(name string, signal unix.Signal) error {
	dir, err := openDir(p.proc, name)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	return unix.PidfdSendSignal(dir, signal, nil, 0)
}

// read returns a file below the sandbox's /proc.
func (p *processes) read(path string) ([]byte, error) { return readFile(p.proc, path) }

func isGone(err error) bool { return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ESRCH) }

func unlessGone(err error) error {
	if isGone(err) {
		return nil
	}
	return err
}

func openDir(parent int, path string) (int, error) {
	fd, err := unix.Openat(parent, path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, &os.PathError{Op: "open", Path: path, Err: err}
	}
	return fd, nil
}

func openFile(parent int, path string) (io.ReadCloser, error) {
	fd, err := unix.Openat(parent, path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), path), nil
}

func readFile(parent int, path string) ([]byte, error) {
	file, err := openFile(parent, path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content := bytes.NewBuffer(make([]byte, 0, 2560)) // a status file fits
	_, err = content.ReadFrom(file)
	return content.Bytes(), err
}

// listNumbers returns the entries of a directory that start with a digit.
func listNumbers(parent int, path string) ([]string, error) {
	fd, err := openDir(parent, path)
	if err != nil {
		return nil, err
	}
	dir := os.NewFile(uintptr(fd), path)
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	return slices.DeleteFunc(names, func(name string) bool { return name[0] < '0' || name[0] > '9' }), err
}
