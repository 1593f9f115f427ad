package sandbox

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tenon-faas/tenon/internal/sandbox/supervisor"
)

const sandboxHint = "The sandbox needs Linux 5.14 or later with user namespaces allowed; see docs/sandbox.md"

// executable stays right when the binary is replaced on disk.
func executable() (string, error) { return "/proc/self/exe", nil }

// addNamespaces maps one user, and never root. Under root that user is hostID.
func addNamespaces(attr *syscall.SysProcAttr, hostID int) {
	uid, gid := os.Geteuid(), os.Getegid()
	if uid == 0 {
		uid, gid = hostID, hostID
		attr.GidMappingsEnableSetgroups = true
	}
	attr.Cloneflags = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
		unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP
	attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: supervisor.UserID, HostID: uid, Size: 1}}
	attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: supervisor.UserID, HostID: gid, Size: 1}}
	// The supervisor's, over its own namespaces. The program gets none.
	attr.AmbientCaps = []uintptr{
		unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_NET_BIND_SERVICE, unix.CAP_SETUID, unix.CAP_SETGID, unix.CAP_SETPCAP,
	}
}
