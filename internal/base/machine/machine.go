// Package machine reads what the operating system lets this process and its children use: memory, descriptors,
// processes and namespaces. It changes nothing.
package machine

import (
	"math"

	"golang.org/x/sys/unix"
)

// Unlimited stands for a limit that is not set, or is unknown.
const Unlimited = math.MaxInt64

// Memory is one reading, in bytes, of the machine or of a cgroup that allows less.
type Memory struct {
	Total int64
	// Available can be taken without swapping. It includes the caches that the kernel can drop.
	Available int64
}

// Limits are the most that there may be of each thing.
type Limits struct {
	// Descriptors counts the open files of this process.
	Descriptors int64
	// Tasks counts processes, and on Linux their threads too.
	Tasks int64
	// Namespaces counts those of one kind.
	Namespaces int64
}

// softLimit returns a resource limit of this process.
func softLimit(resource int) int64 {
	var limit unix.Rlimit
	if err := unix.Getrlimit(resource, &limit); err != nil {
		return Unlimited
	}
	return int64(min(limit.Cur, Unlimited))
}
