package governor

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

// signalRounds bounds the listings that one signal takes. A process that is sent SIGSTOP or SIGKILL forks no more, so
// only a chain of forks that outruns the signals needs more than two.
const signalRounds = 16

// processes is the processes of one sandbox, but for its process 1. It holds no descriptor, since those bound the count
// of sandboxes. With no sandbox it is the program alone, and signals go to its process group.
type processes struct {
	// init and program are the host's pids. init is 0 with no sandbox.
	init, program int
	identity      identity
	programName   func() string
}

func findProcesses(init, program int) (*processes, error) {
	if program <= 1 {
		return nil, errors.New("there is no program")
	}
	p := &processes{init: init, program: program}
	p.programName = sync.OnceValue(p.findProgramName)
	if !p.isolated() {
		return p, nil
	}
	var err error
	p.identity, err = identifySandbox(init)
	return p, err
}

func (p *processes) isolated() bool { return p.init != 0 }

// findProgramName returns the program's pid within the sandbox, or "" if it has ended.
func (p *processes) findProgramName() string {
	if !p.isolated() {
		return strconv.Itoa(p.program)
	}
	status, _ := os.ReadFile(hostDir(p.program) + "/status")
	for line := range bytes.Lines(status) {
		if bytes.HasPrefix(line, []byte("NSpid:")) {
			pids := bytes.Fields(line)
			return string(pids[len(pids)-1])
		}
	}
	return ""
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
	tasks := hostDir(pid) + "/task/"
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
	v, err := p.open()
	if err != nil {
		return unlessGone(err)
	}
	defer v.close()
	sent := map[string]bool{}
	for range signalRounds {
		names, err := v.list()
		before := len(sent)
		for _, name := range names {
			if !sent[name] {
				sent[name] = true
				err = errors.Join(err, unlessGone(v.signal(name, signal)))
			}
		}
		if err != nil || len(sent) == before || signal == unix.SIGCONT {
			return unlessGone(err)
		}
	}
	return nil
}

func isGone(err error) bool { return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ESRCH) }

func unlessGone(err error) error {
	if isGone(err) {
		return nil
	}
	return err
}
