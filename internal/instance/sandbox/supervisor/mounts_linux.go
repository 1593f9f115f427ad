package supervisor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	hostname    = "function"
	codeRootDir = "/.shelf"
	// newRoot is any directory that exists: covering it affects this namespace only.
	newRoot  = "/tmp"
	readOnly = unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
)

// view is what a sandbox sees of the host, held open until it is put in place.
type view struct {
	trees []tree
	links map[string]string
}

// tree is a detached copy of a host path.
type tree struct {
	fd     int
	target string
	dir    bool
	// source is the real path on the host.
	source string
}

func openView(setup Setup) (*view, error) {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return nil, fmt.Errorf("make mounts private: %w", err)
	}
	v := &view{links: map[string]string{
		"/dev/fd": "/proc/self/fd", "/dev/stdin": "fd/0", "/dev/stdout": "fd/1", "/dev/stderr": "fd/2",
		"/dev/shm": "/tmp",
	}}
	var shown []string
	for _, name := range slices.Sorted(slices.Values(setup.ReadOnly)) {
		if slices.ContainsFunc(shown, func(parent string) bool { return within(name, parent) }) {
			continue
		}
		shown = append(shown, name)
		// A link such as /bin -> usr/bin stays a link.
		target, err := os.Readlink(name)
		if err == nil && parentOf(name) == "" && within("/"+strings.TrimPrefix(target, "/"), "/usr") {
			v.links[name] = target
		} else if err := v.add(name, name, readOnly); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	for _, name := range []string{"null", "zero", "full", "random", "urandom"} {
		if err := v.add("/dev/"+name, "/dev/"+name, readOnly&^unix.MOUNT_ATTR_NODEV); err != nil {
			return nil, err
		}
	}
	if setup.Runtime != "" {
		if err := v.add(setup.Runtime, RuntimeDir, readOnly); err != nil {
			return nil, err
		}
	}
	return v, v.add(setup.CodeRoot, codeRootDir, readOnly)
}

func within(name, parent string) bool { return name == parent || strings.HasPrefix(name, parent+"/") }

func (v *view) add(name, target string, attributes uint64) error {
	pathFD, err := unix.Open(name, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open %s: %w", name, err)
	}
	defer closeAll(pathFD)
	source, err := os.Readlink(fmt.Sprint("/proc/self/fd/", pathFD))
	if err != nil {
		return err
	}
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	const flags = unix.AT_EMPTY_PATH | unix.OPEN_TREE_CLONE | unix.OPEN_TREE_CLOEXEC | unix.AT_RECURSIVE
	fd, err := unix.OpenTree(pathFD, "", flags)
	if err == nil {
		err = unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: attributes})
	}
	if err != nil {
		return fmt.Errorf("bind %s: %w", name, err)
	}
	v.trees = append(v.trees, tree{fd: fd, target: target, dir: info.IsDir(), source: source})
	return nil
}

// enter builds a new root and leaves the host's behind.
func (v *view) enter(setup Setup) error {
	scratch := fmt.Sprintf("mode=1777,size=%d,nr_inodes=%d", setup.Limits.Disk, 1024+setup.Limits.Disk/4096)
	for _, m := range []struct {
		target, kind, options string
		flags                 uintptr
	}{
		{"/", "tmpfs", "mode=0755", 0},
		{"/tmp", "tmpfs", scratch, 0},
		{"/proc", "proc", "", unix.MS_NOEXEC | unix.MS_RDONLY},
	} {
		if err := mountNew(m.target, m.kind, m.flags, m.options); err != nil {
			return err
		}
	}
	for _, t := range v.trees {
		if err := t.mount(setup.Hidden); err != nil {
			return fmt.Errorf("mount %s: %w", t.target, err)
		}
	}
	for name, target := range v.links {
		if err := os.Symlink(target, newRoot+name); err != nil {
			return err
		}
	}
	if err := writeSystemFiles(setup.Limits); err != nil {
		return err
	}
	if err := unix.Chdir(newRoot); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("pivot_root: %w", err)
	}
	return errors.Join(unix.Unmount(".", unix.MNT_DETACH), unix.Chdir("/tmp"))
}

func mountNew(target, kind string, flags uintptr, options string) error {
	if err := os.MkdirAll(newRoot+target, 0o755); err != nil {
		return err
	}
	if err := unix.Mount(kind, newRoot+target, kind, flags|unix.MS_NOSUID|unix.MS_NODEV, options); err != nil {
		return fmt.Errorf("mount %s: %w", target, err)
	}
	return nil
}

func (t tree) mount(hidden []string) error {
	defer closeAll(t.fd)
	target := newRoot + t.target
	var err error
	if t.dir {
		err = os.MkdirAll(target, 0o755)
	} else if err = os.MkdirAll(parentOf(target), 0o755); err == nil {
		err = os.WriteFile(target, nil, 0o644)
	}
	if err != nil {
		return err
	}
	if err := unix.MoveMount(t.fd, "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		return err
	}
	for _, dir := range hidden {
		if !within(dir, t.source) {
			continue
		}
		err := unix.Mount("tmpfs", target+strings.TrimPrefix(dir, t.source), "tmpfs", unix.MS_RDONLY, "mode=0")
		// What the supervisor cannot reach, the program cannot either.
		if err != nil && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("cover %s: %w", dir, err)
		}
	}
	return nil
}

// writeSystemFiles also states the memory limit where a container has it, since
// runtimes such as V8 size their heaps by that.
func writeSystemFiles(limits Limits) error {
	memory := fmt.Appendln(nil, limits.Memory)
	const routerNames = "router.fission router.fission.svc router.fission.svc.cluster.local"
	return writeFiles(newRoot, map[string][]byte{
		"/etc/passwd":        fmt.Appendf(nil, "function:x:%d:%[1]d::/tmp:/bin/sh\n", UserID),
		"/etc/group":         fmt.Appendf(nil, "function:x:%d:\n", UserID),
		"/etc/hosts":         []byte("127.0.0.1 localhost " + hostname + " " + routerNames + "\n"),
		"/etc/nsswitch.conf": []byte("hosts: files dns\n"),
		"/etc/resolv.conf":   []byte("nameserver " + Nameserver + "\n"),

		"/sys/fs/cgroup/memory.max":                        memory,
		"/sys/fs/cgroup/memory.high":                       memory,
		"/sys/fs/cgroup/memory/memory.limit_in_bytes":      memory,
		"/sys/fs/cgroup/memory/memory.soft_limit_in_bytes": memory,
	})
}

// mountCode mounts one directory of the code root at CodeDir, unmounts the code root, and makes / read-only. A bind
// mount takes the same time however many files the code has.
func mountCode(dir, cache string) error {
	if cache != "" {
		err := errors.Join(os.MkdirAll(CacheDir, 0o755), unix.Mount(codeRootDir+"/"+cache, CacheDir, "", unix.MS_BIND, ""))
		if err != nil {
			return fmt.Errorf("mount the cache: %w", err)
		}
	}
	if err := os.MkdirAll(CodeDir, 0o755); err != nil {
		return err
	}
	if err := unix.Mount(codeRootDir+"/"+dir, CodeDir, "", unix.MS_BIND, ""); err != nil {
		return fmt.Errorf("mount the code: %w", err)
	}
	if err := errors.Join(unix.Unmount(codeRootDir, unix.MNT_DETACH), unix.Rmdir(codeRootDir)); err != nil {
		return fmt.Errorf("remove the shelf: %w", err)
	}
	return unix.MountSetattr(unix.AT_FDCWD, "/", 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
}
