package unzip

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// MaxText is the size that a single source file may always have, whatever the limits for a zip.
const MaxText = 1 << 20

// LimitsOf returns a plan's limits, capped by those that apply to every archive.
func LimitsOf(a plan.Archives) Limits {
	within := func(limit, most int64) int64 { return min(cmp.Or(limit, most), most) }
	return Limits{
		Packed:   within(a.Size, MaxPacked),
		Unpacked: within(a.UnpackedSize, MaxUnpacked),
		Files:    int(within(a.Files, MaxFiles)),
	}
}

// Largest returns the size above which no archive passes Check.
func (l Limits) Largest() int64 { return max(l.Packed, MaxText) }

// Check refuses an archive that exceeds a limit. It reads only a zip's central directory, and leaves all other errors
// to Unpack.
func (l Limits) Check(src *io.SectionReader) error {
	zipped, _ := isZip(src)
	if src.Size() > l.Largest() || zipped && src.Size() > l.Packed {
		return fmt.Errorf("the archive is over %w of %s", ErrLimit, inUnits(l.Packed))
	}
	if zipped {
		if _, err := scan(src, l); errors.Is(err, ErrLimit) {
			return err
		}
	}
	return nil
}
