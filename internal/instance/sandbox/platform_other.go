//go:build !linux

package sandbox

import (
	"errors"
	"os"
	"runtime"
)

const sandboxHint = "Run only code that you trust"

func executable() (string, error) { return os.Executable() }

func seccompFilter() ([]byte, error) { return nil, errors.New("there is none for " + runtime.GOOS) }

// LowerPriority has an effect only on Linux.
func (*Box) LowerPriority(int) {}
