//go:build !linux

package embedded

import "errors"

func setAside(string, int64) error { return errors.ErrUnsupported }
