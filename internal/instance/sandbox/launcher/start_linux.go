package launcher

import (
	"errors"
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

	program, err := l.children.addProgram(s.ID, func() (process, error) {
		if s.Fork {
			return l.fork(s.Program, descriptors, calls)
		}
		return startAfresh(s.Program, sandbox, descriptors, calls)
	})
	if errors.Is(err, os.ErrDeadlineExceeded) {
		_ = unix.PidfdSendSignal(sandbox, unix.SIGKILL, nil, 0) // or a late fork might join the next program
	}
	if err != nil {
		return outcome{}, err
	}
	return outcome{Reply: Reply{Pid: program.pid}, descriptors: []int{program.pidfd}}, nil
}

func startAfresh(p Program, sandbox int, descriptors []int, enter []call) (program process, err error) {
	calls := slices.Concat([]call{newGroup()}, enter, execute(p.Argv[0], p.Argv, p.Env))
	err = onOwnThread(func() (err error) {
		if err := unix.Setns(sandbox, unix.CLONE_NEWPID); err != nil {
			return fmt.Errorf("enter the sandbox: %w", err)
		}
		program, err = spawn(0, descriptors, calls)
		return err
	})
	return program, err
}

// openNull opens /dev/null anew, so that programs share no open file and none of its flags.
func openNull() (int, error) { return unix.Open(os.DevNull, unix.O_RDONLY|unix.O_CLOEXEC, 0) }
