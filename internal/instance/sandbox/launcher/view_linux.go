package launcher

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	// newRoot is any directory that exists: covering it affects one namespace only.
	newRoot  = "/tmp"
	readOnly = unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
	// maxViews is how many views are kept. Each language has one for each memory limit in use.
	maxViews = 64
)

// views keeps a mount namespace for each View. A sandbox starts with a copy of one, which is far quicker than to mount
// each path again.
type views struct {
	// mu guards namespaces, and is held while one is built or entered.
	mu         sync.Mutex
	namespaces map[string]int
}

// enter moves the calling thread, which must be its own, into the view's namespace.
func (v *views) enter(view View) error {
	key := view.key()
	v.mu.Lock()
	defer v.mu.Unlock()
	if namespace, ok := v.namespaces[key]; ok {
		return unix.Setns(namespace, unix.CLONE_NEWNS)
	}
	if err := view.build(); err != nil {
		return err
	}
	namespace, err := unix.Open("/proc/thread-self/ns/mnt", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	if v.namespaces == nil || len(v.namespaces) == maxViews {
		for _, old := range v.namespaces {
			CloseAll(old)
		}
		v.namespaces = map[string]int{}
	}
	v.namespaces[key] = namespace
	return nil
}

// key also changes when a path of the view appears or is replaced on the host, as by an upgrade.
func (v View) key() string {
	key := fmt.Appendf(nil, "%q %q %d %q", v.Runtime, v.Hidden, v.Memory, v.ResolverLines)
	for _, name := range v.ReadOnly {
		var info unix.Stat_t
		_ = unix.Stat(name, &info) // a missing path has inode 0
		key = fmt.Appendf(key, "\x00%s %d", name, info.Ino)
	}
	return string(key)
}

// build moves the calling thread into a new mount namespace, whose root is the view.
func (v View) build() error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return fmt.Errorf("make a mount namespace: %w", err)
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("make mounts private: %w", err)
	}
	var r root
	defer r.close()
	if err := r.open(v); err != nil {
		return err
	}
	return r.enter(v)
}

// root holds the parts of a view open until they are put in place.
type root struct {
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

func (r *root) open(view View) error {
	r.links = map[string]string{
		"/dev/fd": "/proc/self/fd", "/dev/stdin": "fd/0", "/dev/stdout": "fd/1", "/dev/stderr": "fd/2",
		"/dev/shm": "/tmp",
	}
	var shown []string
	for _, name := range slices.Sorted(slices.Values(view.ReadOnly)) {
		if slices.ContainsFunc(shown, func(parent string) bool { return within(name, parent) }) {
			continue
		}
		shown = append(shown, name)
		// A link such as /bin -> usr/bin stays a link.
		target, err := os.Readlink(name)
		if err == nil && dirOf(name) == "" && within("/"+strings.TrimPrefix(target, "/"), "/usr") {
			r.links[name] = target
		} else if err := r.add(name, name, readOnly); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for _, name := range []string{"null", "zero", "full", "random", "urandom"} {
		if err := r.add("/dev/"+name, "/dev/"+name, readOnly&^unix.MOUNT_ATTR_NODEV); err != nil {
			return err
		}
	}
	if view.Runtime != "" {
		if err := r.add(view.Runtime, RuntimeDir, readOnly); err != nil {
			return err
		}
	}
	// Linux lets a user namespace mount a /proc only where one is mounted already. Each sandbox covers it with its own.
	return r.add("/proc", "/proc", 0)
}

func (r *root) close() {
	for _, t := range r.trees {
		CloseAll(t.fd)
	}
}

func within(name, parent string) bool { return name == parent || strings.HasPrefix(name, parent+"/") }

func (r *root) add(name, target string, attributes uint64) error {
	pathFD, err := unix.Open(name, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open %s: %w", name, err)
	}
	defer CloseAll(pathFD)
	source, err := os.Readlink(fmt.Sprint("/proc/self/fd/", pathFD))
	if err != nil {
		return err
	}
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	fd, err := copyTree(pathFD, "", attributes)
	if err != nil {
		return fmt.Errorf("bind %s: %w", name, err)
	}
	r.trees = append(r.trees, tree{fd: fd, target: target, dir: info.IsDir(), source: source})
	return nil
}

// copyTree returns a detached copy of the mounts at and below a path. The path "" is dirFD itself.
func copyTree(dirFD int, path string, attributes uint64) (int, error) {
	const whole = unix.AT_EMPTY_PATH | unix.AT_RECURSIVE
	fd, err := unix.OpenTree(dirFD, path, whole|unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return 0, err
	}
	err = unix.MountSetattr(fd, "", whole, &unix.MountAttr{Attr_set: attributes, Propagation: unix.MS_PRIVATE})
	if err != nil {
		CloseAll(fd)
	}
	return fd, err
}

// enter builds a new root and leaves the host's behind.
func (r *root) enter(view View) error {
	if err := mountTmpfs(newRoot, "mode=0755"); err != nil {
		return err
	}
	for _, dir := range []string{"/tmp", "/secrets", "/configs", CodeDir, CacheDir} {
		if err := os.MkdirAll(newRoot+dir, 0o755); err != nil {
			return err
		}
	}
	for _, t := range r.trees {
		if err := t.mount(newRoot, view.Hidden); err != nil {
			return fmt.Errorf("mount %s: %w", t.target, err)
		}
	}
	for name, target := range r.links {
		if err := os.Symlink(target, newRoot+name); err != nil {
			return err
		}
	}
	if err := WriteFiles(newRoot, systemFiles(view)); err != nil {
		return err
	}
	if err := unix.Chdir(newRoot); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("pivot_root: %w", err)
	}
	return errors.Join(unix.Unmount(".", unix.MNT_DETACH), unix.Chdir("/"), makeReadOnly("/"))
}

func mountTmpfs(target, options string) error {
	if err := unix.Mount("tmpfs", target, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, options); err != nil {
		return fmt.Errorf("mount %s: %w", target, err)
	}
	return nil
}

func makeReadOnly(mount string) error {
	return unix.MountSetattr(unix.AT_FDCWD, mount, 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
}

// mount puts the tree in its place below base, and covers the hidden directories in it.
func (t tree) mount(base string, hidden []string) error {
	target := base + t.target
	var err error
	if t.dir {
		err = os.MkdirAll(target, 0o755)
	} else if err = os.MkdirAll(dirOf(target), 0o755); err == nil {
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
		// What the launcher cannot reach, the program cannot either.
		if err != nil && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("cover %s: %w", dir, err)
		}
	}
	return nil
}

func systemFiles(view View) map[string][]byte {
	memory := fmt.Appendln(nil, view.Memory)
	const routerNames = "router.fission router.fission.svc router.fission.svc.cluster.local"
	return map[string][]byte{
		"/etc/passwd":        fmt.Appendf(nil, "function:x:%d:%[1]d::/tmp:/bin/sh\n", UserID),
		"/etc/group":         fmt.Appendf(nil, "function:x:%d:\n", UserID),
		"/etc/hosts":         []byte("127.0.0.1 localhost " + hostname + " " + routerNames + "\n"),
		"/etc/nsswitch.conf": []byte("hosts: files dns\n"),
		"/etc/resolv.conf":   []byte("nameserver " + Nameserver + "\n" + view.ResolverLines),

		"/sys/fs/cgroup/memory.max":                        memory,
		"/sys/fs/cgroup/memory.high":                       memory,
		"/sys/fs/cgroup/memory/memory.limit_in_bytes":      memory,
		"/sys/fs/cgroup/memory/memory.soft_limit_in_bytes": memory,
	}
}
