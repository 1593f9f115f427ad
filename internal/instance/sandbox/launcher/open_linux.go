package launcher

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// catVariable names the program that is a sandbox's first process. It is the launcher's one setting.
const catVariable = "TENON_CAT"

// Environ returns the variables that a launcher is started with.
func Environ(cat string) []string { return []string{catVariable + "=" + cat} }

// open makes a sandbox. lifeline is the socket that its first process reads.
func (l *launcher) open(o Open, lifeline int) (result outcome, err error) {
	owner := UserID // of the launcher's own user namespace
	if l.confinement.isRoot {
		owner = o.HostID
	}
	err = onOwnThread(func() error {
		if err := l.views.enter(o.View); err != nil {
			return err
		}
		first, err := spawn(sandboxNamespaces, []int{lifeline}, firstProcess(os.Getenv(catVariable)))
		l.children.expect()
		if err != nil {
			return err
		}
		if result, err = l.furnish(first, o, owner); err != nil {
			first.discard()
		}
		return err
	})
	return result, err
}

// mapUser gives a new user namespace its one user and group, which are never root's.
func (l *launcher) mapUser(pid, owner int) error {
	write := func(file, content string) error {
		return writeSetting(l.hostRoot, fmt.Sprintf("proc/%d/%s", pid, file), content)
	}
	if !l.confinement.isRoot {
		if err := write("setgroups", "deny"); err != nil {
			return err
		}
	}
	mapping := fmt.Sprintln(UserID, owner, 1)
	return errors.Join(write("uid_map", mapping), write("gid_map", mapping))
}

// writeSetting writes to one of the kernel's files, by a path below a directory.
func writeSetting(dir int, path, content string) error {
	fd, err := unix.Openat(dir, path, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer CloseAll(fd)
	_, err = unix.Write(fd, []byte(content))
	return err
}

// furnish moves the calling thread into a new sandbox, and gives that its user, its /tmp and its network.
func (l *launcher) furnish(first process, o Open, owner int) (outcome, error) {
	if err := l.mapUser(first.pid, owner); err != nil {
		return outcome{}, fmt.Errorf("map the user: %w", err)
	}
	if err := unix.Setns(first.pidfd, unix.CLONE_NEWNS|unix.CLONE_NEWNET); err != nil {
		return outcome{}, fmt.Errorf("enter the sandbox: %w", err)
	}
	options := fmt.Sprintf("mode=1777,uid=%d,gid=%[1]d,size=%d,nr_inodes=%d", owner, o.Disk, 1024+o.Disk/4096)
	if err := mountScratch(options); err != nil {
		return outcome{}, err
	}
	result := outcome{Reply: Reply{Pid: first.pid}, descriptors: []int{first.pidfd}}
	if !o.Network {
		return result, nil
	}
	network, hasTun, err := openNetwork(l.hostRoot)
	if err != nil {
		return outcome{}, fmt.Errorf("set up the network: %w", err)
	}
	result.Tun = hasTun
	result.descriptors = append(result.descriptors, network...)
	return result, nil
}

// mountScratch covers the view's /tmp with one of the sandbox's own. Host paths that the view has there stay in sight.
func mountScratch(options string) error {
	entries, err := os.ReadDir("/tmp")
	if err != nil {
		return err
	}
	var shown root
	defer shown.close()
	for _, entry := range entries {
		fd, err := copyTree(unix.AT_FDCWD, "/tmp/"+entry.Name(), readOnly)
		if err != nil {
			return err
		}
		shown.trees = append(shown.trees, tree{fd: fd, target: "/" + entry.Name(), dir: entry.IsDir()})
	}
	if err := mountTmpfs("/tmp", options); err != nil {
		return err
	}
	for _, t := range shown.trees {
		if err := t.mount("/tmp", nil); err != nil {
			return err
		}
	}
	return nil
}
