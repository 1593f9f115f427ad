package apiserver

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// setAside gives a file the blocks of its first bytes, and leaves its length and content as they are.
func setAside(path string, bytes int64) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, bytes), file.Close())
}
