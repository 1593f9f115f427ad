package archive

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
)

// Limits bound one archive. Sizes are in bytes.
type Limits struct {
	Packed, Unpacked int64
	Files            int
}

// ErrLimit is wrapped by the refusal of an archive that is too large.
var ErrLimit = errors.New("the limit")

// Inspect checks a zip without unpacking it. It returns its files' paths, sorted,
// and from below the folders that hold all of them.
func Inspect(src *io.SectionReader, limits Limits) ([]string, error) {
	if src.Size() > limits.Packed {
		return nil, fmt.Errorf("the archive is over %w of %d bytes", ErrLimit, limits.Packed)
	}
	entries, _, err := survey(src, limits)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, e := range entries {
		if e.Mode()&fs.ModeSymlink != 0 {
			if _, err := e.target(); err != nil {
				return nil, fmt.Errorf("the link %q: %w", e.path, err)
			}
		}
		if !e.isDir() {
			paths = append(paths, e.path)
		}
	}
	if len(paths) == 0 {
		return nil, errors.New("the zip holds no files")
	}
	slices.Sort(paths)
	for {
		top, _, nested := strings.Cut(paths[0], "/")
		if !nested || !strings.HasPrefix(paths[len(paths)-1], top+"/") {
			return paths, nil
		}
		for i := range paths {
			paths[i] = paths[i][len(top)+1:]
		}
	}
}
