//go:build !linux

package supervisor

import "errors"

func launch(Launch) (int, error) { return 0, errors.ErrUnsupported }

func isolate(Setup) (network, error) { return network{}, errors.ErrUnsupported }

func mountCode(string, string) error { return errors.ErrUnsupported }

func spawnConfined(Setup, func() (int, error), <-chan struct{}, func(Exit)) (int, error) {
	return 0, errors.ErrUnsupported
}
