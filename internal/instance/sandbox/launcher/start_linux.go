package launcher

import (
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// start starts a program in a sandbox. files become its descriptors from 1 on.
func (l *launcher) start(s Start, sandbox int, files []int) (outcome, error) {
	var descriptors []int
	pass := func(fd int) passed {
		descriptors = append(descriptors, fd)
		return passed{len(descriptors) - 1}
	}
	e := entry{sandbox: pass(sandbox)}
	for _, name := range s.Cgroups {
		fd, err := unix.Open(name, unix.O_WRONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return outcome{}, fmt.Errorf("open %s: %w", name, err)
		}
		defer CloseAll(fd)
		e.cgroups = append(e.cgroups, pass(fd))
	}
	nothing, err := openNull()
	if err != nil {
		return outcome{}, err
	}
	defer CloseAll(nothing)
	for _, fd := range slices.Concat([]int{nothing}, files) {
		e.files = append(e.files, pass(fd))
	}
	calls, err := l.confinement.enter(e, s)
	if err != nil {
		return outcome{}, err
	}

	var program process
	if s.Fork {
		program, err = l.fork(s, descriptors, calls)
	} else {
		program, err = l.execute(s, sandbox, descriptors, calls)
	}
	if err != nil {
		return outcome{}, err
	}
	return outcome{Reply: Reply{Pid: program.pid}, descriptors: []int{program.pidfd}}, nil
}

// execute starts a program afresh.
func (l *launcher) execute(s Start, sandbox int, descriptors []int, enter []call) (program process, err error) {
	p := s.Program
	calls := slices.Concat([]call{newGroup()}, enter, execute(p.Argv[0], p.Argv, p.Env))
	err = onOwnThread(func() (err error) {
		if err := unix.Setns(sandbox, unix.CLONE_NEWPID); err != nil {
			return fmt.Errorf("enter the sandbox: %w", err)
		}
		program, err = l.spawn(spawn{id: s.ID, descriptors: descriptors, calls: calls})
		return err
	})
	return program, err
}

// openNull opens /dev/null anew, so that programs share no open file and none of its flags.
func openNull() (int, error) { return unix.Open(os.DevNull, unix.O_RDONLY|unix.O_CLOEXEC, 0) }
