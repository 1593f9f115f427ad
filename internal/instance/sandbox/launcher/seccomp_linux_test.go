package launcher

import (
	"encoding/binary"
	"runtime"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/tenon-faas/tenon/test/testenv"
)

func TestSeccompFilter(t *testing.T) {
	raw, err := seccompFilter()
	testenv.Must(t, err)
	program, _ := bpf.Disassemble(raw)
	vm, err := bpf.NewVM(program)
	testenv.Must(t, err)

	native := map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}[runtime.GOARCH]
	for name, tt := range map[string]struct {
		arch, call, argument uint32
		want                 unix.Errno
	}{
		"read":                     {native, unix.SYS_READ, 0, 0},
		"a thread":                 {native, unix.SYS_CLONE, unix.CLONE_VM | unix.CLONE_THREAD, 0},
		"a user namespace":         {native, unix.SYS_CLONE, unix.CLONE_NEWUSER, unix.EPERM},
		"clone3":                   {native, unix.SYS_CLONE3, 0, unix.ENOSYS},
		"ptrace":                   {native, unix.SYS_PTRACE, 0, unix.EPERM},
		"its own limits":           {native, unix.SYS_PRLIMIT64, 0, 0},
		"the limits of process 1":  {native, unix.SYS_PRLIMIT64, 1, unix.EPERM},
		"an IPv4 socket":           {native, unix.SYS_SOCKET, unix.AF_INET, 0},
		"a socket to a hypervisor": {native, unix.SYS_SOCKET, unix.AF_VSOCK, unix.EAFNOSUPPORT},
		"the x32 ABI":              {native, 0x40000000 | unix.SYS_READ, 0, unix.ENOSYS},
		"the 32-bit ABI":           {unix.AUDIT_ARCH_I386, unix.SYS_READ, 0, unix.ENOSYS},
	} {
		data := make([]byte, 64) // this machine reads words as big-endian
		for offset, value := range map[int]uint32{offsetNumber: tt.call, offsetArch: tt.arch, offsetArg0: tt.argument} {
			binary.BigEndian.PutUint32(data[offset:], value)
		}
		want := unix.SECCOMP_RET_ERRNO | int(tt.want)
		if tt.want == 0 {
			want = unix.SECCOMP_RET_ALLOW
		}
		if got, err := vm.Run(data); got != want || err != nil {
			t.Errorf("%s: got %#x, %v; want %#x", name, got, err, want)
		}
	}
}
