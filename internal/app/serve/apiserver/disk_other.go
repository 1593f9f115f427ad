//go:build !linux

package apiserver

import "errors"

func allocateBlocks(string, int64) error { return errors.ErrUnsupported }
