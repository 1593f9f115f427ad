//go:build !linux

package launch

// reapUntil has nothing to do where there are no containers.
func reapUntil(int) {}
