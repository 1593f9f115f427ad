package supervisor

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// launch starts the supervisor proper, as a sibling, in namespaces of its own.
// They map one user, and never root.
func launch(l Launch) (pid int, err error) {
	uid, gid := syscall.Geteuid(), syscall.Getegid()
	root := uid == 0
	if root {
		uid, gid = l.HostID, l.HostID
	}
	files := make([]uintptr, controlFD+1+l.Descriptors)
	for fd := range files {
		files[fd] = uintptr(fd)
	}
	sys := &syscall.SysProcAttr{
		Setsid: true,
		Cloneflags: unix.CLONE_PARENT | unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
			unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP,
		UidMappings:                []syscall.SysProcIDMap{{ContainerID: UserID, HostID: uid, Size: 1}},
		GidMappings:                []syscall.SysProcIDMap{{ContainerID: UserID, HostID: gid, Size: 1}},
		GidMappingsEnableSetgroups: root,
		// The supervisor has these capabilities over its own namespaces. The program gets none.
		AmbientCaps: []uintptr{
			unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_NET_BIND_SERVICE, unix.CAP_SETUID, unix.CAP_SETGID,
			unix.CAP_SETPCAP,
		},
	}
	attr := &syscall.ProcAttr{Env: syscall.Environ(), Files: files, Sys: sys}
	return syscall.ForkExec("/proc/self/exe", []string{Name}, attr)
}
