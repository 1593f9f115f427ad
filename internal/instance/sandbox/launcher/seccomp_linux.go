package launcher

import (
	"fmt"
	"runtime"
	"slices"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// Offsets in the kernel's seccomp_data. Both supported machines are little-endian.
const (
	offsetNumber = 0
	offsetArch   = 4
	offsetArg0   = 16
)

// lastKnownCall is the newest system call that the lists below were checked
// against. Later ones, and those of another ABI, do not exist for a program.
const lastKnownCall = unix.SYS_FCHMODAT2

// forbiddenCalls reach other processes, mounts and namespaces, or the kernel's wider surfaces.
func forbiddenCalls() []uint32 {
	return []uint32{
		unix.SYS_PTRACE, unix.SYS_PROCESS_VM_READV, unix.SYS_PROCESS_VM_WRITEV, unix.SYS_PIDFD_GETFD, unix.SYS_KCMP,
		unix.SYS_UNSHARE, unix.SYS_SETNS, unix.SYS_CHROOT, unix.SYS_PIVOT_ROOT,
		unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_OPEN_TREE, unix.SYS_MOVE_MOUNT, unix.SYS_MOUNT_SETATTR,
		unix.SYS_FSOPEN, unix.SYS_FSCONFIG, unix.SYS_FSMOUNT, unix.SYS_FSPICK, unix.SYS_OPEN_BY_HANDLE_AT,
		unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_FANOTIFY_INIT, unix.SYS_SYSLOG,
		unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY,
		unix.SYS_INIT_MODULE, unix.SYS_FINIT_MODULE, unix.SYS_DELETE_MODULE, unix.SYS_KEXEC_LOAD, unix.SYS_REBOOT,
		unix.SYS_SWAPON, unix.SYS_SWAPOFF, unix.SYS_ACCT, unix.SYS_QUOTACTL, unix.SYS_QUOTACTL_FD, unix.SYS_SYNC,
		unix.SYS_SYNCFS,
	}
}

// absentCalls answer ENOSYS, on which libraries fall back to something else.
func absentCalls() []uint32 {
	calls := []uint32{
		// A filter cannot see their arguments.
		unix.SYS_CLONE3, unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER,
		// They hold memory that no process is charged for.
		unix.SYS_MEMFD_CREATE, sysMemfdSecret, unix.SYS_SHMGET, unix.SYS_MSGGET, unix.SYS_SEMGET, unix.SYS_MQ_OPEN,
		// One sandbox could use these up for all. Linux counts inotify's for the owner of a user namespace.
		unix.SYS_INOTIFY_INIT1, unix.SYS_IO_SETUP,
	}
	if runtime.GOARCH == "amd64" {
		calls = append(calls, sysInotifyInitAMD64)
	}
	return calls
}

// sysMemfdSecret has one number on every machine, and no constant on some.
const sysMemfdSecret = 447

// sysInotifyInitAMD64 is an older call that arm64 lacks.
const sysInotifyInitAMD64 = 253

func seccompFilter() ([]bpf.RawInstruction, error) {
	arch, ok := map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}[runtime.GOARCH]
	if !ok {
		return nil, fmt.Errorf("there is no seccomp filter for %s", runtime.GOARCH)
	}
	allow := bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}
	program := []bpf.Instruction{
		load(offsetArch), bpf.JumpIf{Cond: bpf.JumpEqual, Val: arch, SkipTrue: 1}, refuse(unix.ENOSYS),
		load(offsetNumber), bpf.JumpIf{Cond: bpf.JumpGreaterThan, Val: lastKnownCall, SkipFalse: 1},
		refuse(unix.ENOSYS),
	}
	for _, call := range forbiddenCalls() {
		program = append(program, when(call, refuse(unix.EPERM))...)
	}
	for _, call := range absentCalls() {
		program = append(program, when(call, refuse(unix.ENOSYS))...)
	}

	const namespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
		unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP
	program = append(program, when(unix.SYS_CLONE,
		load(offsetArg0), bpf.JumpIf{
			Cond: bpf.JumpBitsSet, Val: namespaces, SkipTrue: 1,
		}, allow, refuse(unix.EPERM))...)

	// The limits of process 1 are not the program's to lower.
	onlyOwnProcess := slices.Concat([]bpf.Instruction{load(offsetArg0)}, when(0, allow))
	onlyOwnProcess = append(onlyOwnProcess, refuse(unix.EPERM))
	program = append(program, when(unix.SYS_PRLIMIT64, onlyOwnProcess...)...)

	// Other families, such as vsock, are not confined by a network namespace.
	families := []bpf.Instruction{load(offsetArg0)}
	for _, family := range []uint32{unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK} {
		families = append(families, when(family, allow)...)
	}
	families = append(families, refuse(unix.EAFNOSUPPORT))
	program = append(program, when(unix.SYS_SOCKET, families...)...)
	program = append(program, when(unix.SYS_SOCKETPAIR, families...)...)

	return bpf.Assemble(append(program, allow))
}

func load(offset uint32) bpf.Instruction { return bpf.LoadAbsolute{Off: offset, Size: 4} }

func refuse(errno unix.Errno) bpf.Instruction {
	return bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(errno)}
}

// when returns instructions that run then if the loaded value equals value. then must end in a return.
func when(value uint32, then ...bpf.Instruction) []bpf.Instruction {
	return append([]bpf.Instruction{bpf.JumpIf{Cond: bpf.JumpEqual, Val: value, SkipFalse: uint8(len(then))}}, then...)
}
