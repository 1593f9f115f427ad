package datadir

import (
	"errors"
	"fmt"
	"io"
	"syscall"
)

// CauseDiskFull is in the status with which the built-in Kubernetes API refuses a write for lack of space.
const CauseDiskFull = "DiskFull"

// As a disk fills, its writers stop one after another: tenants' files first (see [CheckShare]), then the Kubernetes
// API, then the streams. Writes that revoke, suspend or delete go on, with space from the [Reserve].
const (
	// APIFloor is the free space below which the built-in Kubernetes API refuses ordinary writes.
	APIFloor = 128 << 20
	// StreamFloor is the free space below which the streams refuse ordinary writes.
	StreamFloor = 32 << 20

	// The margin is a twentieth of the disk, within these bounds.
	minMargin, maxMargin = 32 << 20, 1 << 30
	// smallShare is so little that a tenant may have it for as long as the streams work.
	smallShare = 1 << 20
	// guardStep is how many bytes pass a guard between two checks of the disk.
	guardStep = 1 << 20
)

// ErrDiskFull is wrapped by every refusal for lack of disk space.
var ErrDiskFull = errors.New("the disk is full")

// space returns the free bytes and the margin of dir's disk. known is false for a disk that cannot tell.
func space(dir string) (free, margin int64, known bool) {
	var disk syscall.Statfs_t
	err := syscall.Statfs(dir, &disk)
	if err != nil || disk.Blocks == 0 {
		return 0, 0, false
	}
	total := int64(disk.Blocks * uint64(disk.Bsize))
	return int64(disk.Bavail * uint64(disk.Bsize)), min(max(total/20, minMargin), maxMargin), true
}

func diskFull(free, needed int64) error {
	return fmt.Errorf("%w: it has %d MiB free, and this needs %d; the operator must make room there",
		ErrDiskFull, free>>20, needed>>20)
}

// CheckFree fails if the disk of dir has less than least bytes free. A disk that cannot tell passes.
func CheckFree(dir string, least int64) error {
	free, _, known := space(dir)
	if known && free < least {
		return diskFull(free, least)
	}
	return nil
}

// CheckShare fails if a tenant that already holds held bytes on dir's disk may not write size more.
//
// Tenants' files must leave APIFloor free, and one margin for the streams to grow into. On top of that a tenant must
// leave as much as it holds, up to a second margin. So the largest users stop first, and the others go on.
func CheckShare(dir string, size, held int64) error { return CheckShareBeside(dir, size, held, 0) }

// CheckShareBeside is [CheckShare] while other writers have been promised bytes that they have yet to write.
func CheckShareBeside(dir string, size, held, promised int64) error {
	free, margin, known := space(dir)
	needed := promised + size + mustLeave(held+size, margin)
	if known && free < needed {
		return diskFull(free, needed)
	}
	return nil
}

// mustLeave returns the free space that a tenant with held bytes must leave.
func mustLeave(held, margin int64) int64 {
	if held <= smallShare {
		return StreamFloor
	}
	return APIFloor + margin + min(held, margin)
}

// CheckTenantSpace fails if dir's disk is so full that it takes no archive from any tenant.
func CheckTenantSpace(dir string) error { return CheckShare(dir, 0, smallShare+1) }

// Shortfall returns how much must be freed on dir's disk before even the largest tenant has a margin to write into.
// Caches give that much up.
func Shortfall(dir string) int64 {
	free, margin, known := space(dir)
	if !known {
		return 0
	}
	return max(mustLeave(maxMargin, margin)+margin-free, 0)
}

// Guard wraps content that is being copied to dir's disk for a tenant.
// It fails once [CheckShare] does, so copies that run at once cannot pass the floor together.
func Guard(dir string, content io.Reader) io.Reader {
	return io.TeeReader(content, &guard{dir: dir})
}

// GuardWriter is [Guard] for a file in dir.
func GuardWriter(dir string, file io.Writer) io.Writer { return io.MultiWriter(&guard{dir: dir}, file) }

// guard counts the bytes that are written to it, and checks the disk after every guardStep.
type guard struct {
	dir             string
	held, nextCheck int64
}

func (g *guard) Write(p []byte) (int, error) {
	if g.held >= g.nextCheck {
		if err := CheckShare(g.dir, int64(len(p)), g.held); err != nil {
			return 0, err
		}
		g.nextCheck = g.held + guardStep
	}
	g.held += int64(len(p))
	return len(p), nil
}
