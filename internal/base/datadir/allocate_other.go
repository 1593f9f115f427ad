//go:build !linux

package datadir

import "os"

func allocate(file *os.File, offset, size int64) error { return writeZeros(file, offset, size) }
