package launch

import (
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// reapUntil collects the orphans that a container's first process inherits. It
// returns when pid has ended, and leaves that one to be waited for.
func reapUntil(pid int) {
	for os.Getpid() == 1 {
		var info unix.Siginfo
		err := unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOWAIT, nil)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		// On 64-bit Linux, si_pid follows the three ints and their padding.
		ended := int(*(*int32)(unsafe.Add(unsafe.Pointer(&info), 16)))
		if err != nil || ended == pid {
			return
		}
		_, _ = unix.Wait4(ended, nil, 0, nil)
	}
}
