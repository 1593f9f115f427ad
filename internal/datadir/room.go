package datadir

import (
	"fmt"
	"syscall"
)

// CauseNoRoom is in the status with which the built-in Kubernetes API refuses a write that CheckRoom fails.
const CauseNoRoom = "DiskFull"

// CheckRoom fails if the disk of dir has less than least bytes free. A disk that cannot tell passes.
func CheckRoom(dir string, least uint64) error {
	var disk syscall.Statfs_t
	if syscall.Statfs(dir, &disk) != nil || disk.Blocks == 0 {
		return nil
	}
	if free := disk.Bavail * uint64(disk.Bsize); free < least {
		return fmt.Errorf("the disk of the data directory has %d MiB free, and nothing can be changed with less than %d; make room there", free>>20, least>>20)
	}
	return nil
}
