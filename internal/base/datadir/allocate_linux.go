package datadir

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func allocate(file *os.File, offset, size int64) error {
	err := unix.Fallocate(int(file.Fd()), 0, offset, size)
	if errors.Is(err, errors.ErrUnsupported) {
		return writeZeros(file, offset, size)
	}
	return err
}
