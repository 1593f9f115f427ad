package launcher

import (
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

const (
	// sandboxNamespaces are made with a sandbox's first process. A program makes its cgroup namespace itself.
	sandboxNamespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
		unix.CLONE_NEWIPC | unix.CLONE_NEWUTS
	maxOpenFiles     = 4096
	maxQueuedSignals = 512
	// niceness lets Tenon run ahead of a busy function.
	niceness = 10
	// sigsetSize is that of the kernel's sigset_t.
	sigsetSize = 8
)

// confinement makes the lists of calls by which processes give up the launcher's rights.
type confinement struct {
	isRoot bool
	// ownNice is the launcher's niceness, below which no program can go.
	ownNice          int
	dropCapabilities []call
	// filter is the kernel's sock_fprog.
	filter block
}

func newConfinement() (confinement, error) {
	c := confinement{isRoot: os.Geteuid() == 0}
	priority, err := unix.Getpriority(unix.PRIO_PROCESS, 0)
	if err != nil {
		return c, err
	}
	c.ownNice = 20 - priority // as getpriority(2) explains

	for capability := 0; unix.Prctl(unix.PR_CAPBSET_READ, uintptr(capability), 0, 0, 0) == nil; capability++ {
		c.dropCapabilities = append(c.dropCapabilities, prctl("drop capabilities", unix.PR_CAPBSET_DROP, capability))
	}
	c.dropCapabilities = append(c.dropCapabilities, setCapabilities(0), noNewPrivileges())

	instructions, err := seccompFilter()
	var words block
	for _, in := range instructions {
		words = append(words, uint64(in.Op)|uint64(in.Jt)<<16|uint64(in.Jf)<<24|uint64(in.K)<<32)
	}
	c.filter = block{len(words), words}
	return c, err
}

// firstProcess returns the calls of a sandbox's process 1, which has been passed a socket.
//
// It becomes cat, which reads the socket, and so ends when Tenon's end is closed. Linux then kills every process of the
// sandbox. With SIGCHLD ignored, it leaves no orphan as a zombie. It keeps one capability, which does nothing in a user
// namespace: a program that lacks it can neither look into the process nor lower its priority.
func firstProcess(cat string) []call {
	const marker, ignore = unix.CAP_WAKE_ALARM, 1
	const procFlags = unix.MS_RDONLY | unix.MS_NOEXEC | unix.MS_NOSUID | unix.MS_NODEV
	return slices.Concat(
		[]call{newGroup(), newCall("mount /proc", unix.SYS_MOUNT, "proc", "/proc", "proc", procFlags, 0)},
		placeDescriptors(passed{0}, passed{0}, passed{0}),
		[]call{
			setCapabilities(1 << marker),
			prctl("keep a capability", unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_RAISE, marker),
			noNewPrivileges(),
			newCall("ignore SIGCHLD", unix.SYS_RT_SIGACTION, int(unix.SIGCHLD), block{ignore, 0, 0, 0}, 0, sigsetSize),
		},
		execute(cat, []string{"cat"}, nil),
	)
}

// entry names the passed descriptors with which a process enters a sandbox.
type entry struct {
	// sandbox is the pidfd of its first process.
	sandbox passed
	cgroups []passed
	// files become the descriptors from 0 on.
	files []passed
}

// enter returns the calls by which a process with one thread enters a sandbox for good. Only the children that it makes
// afterwards are in the sandbox's pid namespace, unless it was born there.
func (c confinement) enter(e entry, s Start) ([]call, error) {
	var calls []call
	for _, cgroup := range e.cgroups {
		calls = append(calls, newCall("join a cgroup", unix.SYS_WRITE, cgroup, "0", 1))
	}
	calls = append(calls,
		newCall("enter the sandbox", unix.SYS_SETNS, e.sandbox, sandboxNamespaces),
		newCall("hide the cgroups", unix.SYS_UNSHARE, unix.CLONE_NEWCGROUP))
	limits, err := setLimits(s.Limits)
	return slices.Concat(calls, placeDescriptors(e.files...), c.becomeUser(), c.dropCapabilities, limits, []call{
		// A change of user has made the process's own files in /proc root's.
		prctl("take over /proc/self", unix.PR_SET_DUMPABLE, 1),
		newCall("lower the priority", unix.SYS_SETPRIORITY, unix.PRIO_PROCESS, 0, max(niceness+s.Nice, c.ownNice)),
		newCall("change to "+s.Dir, unix.SYS_CHDIR, s.Dir),
		newCall("install the seccomp filter", unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, c.filter),
	}), err
}

// becomeUser is for a process in a sandbox's user namespace. Under an ordinary user, it is that user already.
func (c confinement) becomeUser() []call {
	if !c.isRoot {
		return nil
	}
	const purpose = "give up root"
	return []call{
		newCall(purpose, unix.SYS_SETGROUPS, 0, 0),
		newCall(purpose, unix.SYS_SETRESGID, UserID, UserID, UserID),
		newCall(purpose, unix.SYS_SETRESUID, UserID, UserID, UserID),
	}
}

func setLimits(limits Limits) ([]call, error) {
	var calls []call
	for resource, limit := range map[int]int64{
		unix.RLIMIT_NPROC:    limits.Processes,
		unix.RLIMIT_NOFILE:   maxOpenFiles,
		unix.RLIMIT_CORE:     0,
		unix.RLIMIT_MEMLOCK:  0,
		unix.RLIMIT_NICE:     0,
		unix.RLIMIT_RTPRIO:   0,
		unix.RLIMIT_MSGQUEUE: 0,
		// Queued signals and timers also count for the owner of the user namespace, and so for all sandboxes.
		unix.RLIMIT_SIGPENDING: maxQueuedSignals,
		// Only a backstop to the governor: this counts stacks and heaps that are never touched.
		unix.RLIMIT_DATA: 2*limits.Memory + 1<<30,
	} {
		var own unix.Rlimit
		if err := unix.Getrlimit(resource, &own); err != nil {
			return nil, err
		}
		value := min(uint64(limit), own.Max)
		purpose := fmt.Sprint("set limit ", resource)
		calls = append(calls, newCall(purpose, unix.SYS_PRLIMIT64, 0, resource, block{value, value}, 0))
	}
	return calls, nil
}

// placeDescriptors makes files the descriptors from 0 on.
func placeDescriptors(files ...passed) []call {
	var calls []call
	for fd, file := range files {
		calls = append(calls, newCall("place the descriptors", unix.SYS_DUP3, file, fd, 0))
	}
	return calls
}

// setCapabilities makes a mask the permitted and the inheritable set, and empties the effective set.
func setCapabilities(mask uint64) call {
	low, high := mask&(1<<32-1), mask>>32
	// The kernel takes two triples of 32 bits: effective, permitted and inheritable.
	sets := block{low << 32, low, high | high<<32}
	return newCall("drop capabilities", unix.SYS_CAPSET, block{unix.LINUX_CAPABILITY_VERSION_3}, sets)
}

func noNewPrivileges() call { return prctl("forgo new privileges", unix.PR_SET_NO_NEW_PRIVS, 1) }

// newGroup leaves the process group, all of which a program can signal. It starts no session: without cgroups, Linux
// would give each session as much CPU as all of Tenon.
func newGroup() call { return newCall("start a process group", unix.SYS_SETPGID, 0, 0) }

func prctl(purpose string, args ...any) call { return newCall(purpose, unix.SYS_PRCTL, args...) }

// execute ends the calls of a child of the launcher.
func execute(path string, argv, env []string) []call {
	list := func(texts []string) (pointers block) {
		for _, text := range texts {
			pointers = append(pointers, text)
		}
		return append(pointers, 0)
	}
	return []call{
		newCall("unblock signals", unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, block{0}, 0, sigsetSize),
		newCall("run "+path, unix.SYS_EXECVE, path, list(argv), list(env)),
	}
}
