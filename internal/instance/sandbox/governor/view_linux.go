package governor

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// view is a sandbox's own /proc, open for one job. Each process has a name there, its pid within the sandbox, so a pid
// that the host uses again is never mistaken for one of them. With no sandbox it is the host's /proc.
type view struct {
	*processes
	proc int
}

// identity tells a sandbox's process 1 from any other. The kernel uses both pids and namespaces' numbers again.
type identity struct {
	namespace uint64
	started   int64
}

func hostDir(pid int) string { return "/proc/" + strconv.Itoa(pid) }

// identifySandbox makes sure that process 1 has the /proc of its own pid namespace, since every process in that will
// be sent signals.
func identifySandbox(init int) (identity, error) {
	proc, err := openDir(unix.AT_FDCWD, hostDir(init)+"/root/proc")
	if err != nil {
		return identity{}, err
	}
	defer unix.Close(proc)
	var namespace unix.Stat_t
	id, err := identify(proc)
	if err = errors.Join(err, unix.Stat(hostDir(init)+"/ns/pid", &namespace)); err != nil {
		return identity{}, fmt.Errorf("find its pid namespace: %w", err)
	}
	showsTenon := unix.Fstatat(proc, "self", &unix.Stat_t{}, 0) == nil
	if id.namespace != namespace.Ino || showsTenon {
		return identity{}, errors.New("it has no /proc of its own")
	}
	return id, nil
}

func identify(proc int) (identity, error) {
	var namespace unix.Stat_t
	if err := unix.Fstatat(proc, "1/ns/pid", &namespace, 0); err != nil {
		return identity{}, err
	}
	stat, err := readFile(proc, "1/stat")
	started, _, _ := parseStat(stat)
	return identity{namespace.Ino, started}, err
}

// open fails with an error for which isGone holds, if the sandbox has ended.
func (p *processes) open() (view, error) {
	if !p.isolated() {
		proc, err := openDir(unix.AT_FDCWD, "/proc")
		return view{p, proc}, err
	}
	proc, err := openDir(unix.AT_FDCWD, hostDir(p.init)+"/root/proc")
	if err != nil {
		return view{}, err
	}
	id, err := identify(proc)
	if err == nil && id != p.identity {
		err = unix.ESRCH
	}
	if err != nil {
		_ = unix.Close(proc)
		return view{}, err
	}
	return view{p, proc}, nil
}

func (v view) close() { _ = unix.Close(v.proc) }

// list returns the name of each process.
func (v view) list() ([]string, error) {
	if !v.isolated() {
		return []string{v.programName()}, nil
	}
	names, err := listNumbers(v.proc, ".")
	return slices.DeleteFunc(names, func(name string) bool { return name == "1" }), err
}

func (v view) signal(name string, signal unix.Signal) error {
	dir, err := openDir(v.proc, name)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	return unix.PidfdSendSignal(dir, signal, nil, 0)
}

func (v view) read(path string) ([]byte, error) { return readFile(v.proc, path) }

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
