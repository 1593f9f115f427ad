package machine

import "golang.org/x/sys/unix"

// Machine reads the kernel's counts.
type Machine struct{}

// Open returns the machine that this process runs on.
func Open() *Machine { return &Machine{} }

// Memory has a precision of 1% of the total, which is how macOS states the memory that is not under pressure.
func (*Machine) Memory() (Memory, error) {
	total, err := unix.SysctlUint64("hw.memsize")
	if err != nil {
		return Memory{}, err
	}
	percent, err := unix.SysctlUint32("kern.memorystatus_level")
	return Memory{Total: int64(total), Available: int64(total) / 100 * int64(percent)}, err
}

// Limits returns the limits as they are now.
func (*Machine) Limits() Limits {
	limits := Limits{
		Descriptors: softLimit(unix.RLIMIT_NOFILE), Tasks: softLimit(unix.RLIMIT_NPROC), Namespaces: Unlimited,
	}
	if files, err := unix.SysctlUint32("kern.maxfilesperproc"); err == nil {
		limits.Descriptors = min(limits.Descriptors, int64(files))
	}
	return limits
}
