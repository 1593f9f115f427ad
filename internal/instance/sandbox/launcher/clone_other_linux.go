//go:build !amd64 && !arm64

package launcher

import "golang.org/x/sys/unix"

func cloneAndCall(uintptr, *int32, []registers, *failedCall) int { return -int(unix.ENOSYS) }
