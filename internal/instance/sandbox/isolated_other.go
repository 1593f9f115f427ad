//go:build !linux

package sandbox

import (
	"errors"
	"runtime"

	"github.com/tenon-faas/tenon/internal/instance/sandbox/launcher"
)

const sandboxHint = "Run only code that you trust"

var errNoLauncher = errors.New("there is none for " + runtime.GOOS)

// launchers starts nothing on this system.
type launchers struct{}

func (*launchers) open(launcher.Open, Spec) (enclosure, Network, error) {
	return nil, Network{}, errNoLauncher
}

func (*launchers) prepare(launcher.Program) error { return errNoLauncher }

func (*launchers) close() {}
