//go:build !linux

package apiserver

import "errors"

func setAside(string, int64) error { return errors.ErrUnsupported }
