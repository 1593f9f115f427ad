package unzip

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// MaxText is the size that one file of code may have, whatever the limits of a zip.
const MaxText = 1 << 20

// LimitsOf returns a plan's, within those of any archive.
func LimitsOf(a plan.Archives) Limits {
	within := func(limit, most int64) int64 { return min(cmp.Or(limit, most), most) }
	return Limits{Packed: within(a.Size, MaxPacked), Unpacked: within(a.UnpackedSize, MaxUnpacked), Files: int(within(a.Files, MaxFiles))}
}

// Largest returns the size above which no archive passes Check.
func (l Limits) Largest() int64 { return max(l.Packed, MaxText) }

// Check refuses an archive that is over a limit. It reads only a zip's list of files,
// and leaves all other faults to Unpack.
func (l Limits) Check(src *io.SectionReader) error {
	zipped, _ := isZip(src)
	if src.Size() > l.Largest() || zipped && src.Size() > l.Packed {
		return fmt.Errorf("the archive is over %w of %s", ErrLimit, inUnits(l.Packed))
	}
	if zipped {
		if _, err := survey(src, l); errors.Is(err, ErrLimit) {
			return err
		}
	}
	return nil
}
