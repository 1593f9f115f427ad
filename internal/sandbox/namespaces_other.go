//go:build !linux

package sandbox

import (
	"errors"
	"os"
	"runtime"
	"syscall"
)

const sandboxHint = "Run only code that you trust"

func executable() (string, error) { return os.Executable() }

func addNamespaces(*syscall.SysProcAttr, int) {}

func seccompFilter() ([]byte, error) { return nil, errors.New("there is none for " + runtime.GOOS) }
