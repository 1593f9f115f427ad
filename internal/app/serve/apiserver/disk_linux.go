package apiserver

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// allocateBlocks allocates the disk blocks for the first bytes of a file, and leaves its length and content as they
// are.
func allocateBlocks(path string, bytes int64) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, bytes), file.Close())
}
