package unzip

import (
	"errors"
	"fmt"
	"io"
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

// Inspect refuses what Unpack would, and writes nothing. It returns the paths of
// a zip's files, sorted, and from below the folders that hold all of them.
func Inspect(src *io.SectionReader, limits Limits) ([]string, error) {
	if src.Size() > limits.Packed {
		return nil, fmt.Errorf("the archive is over %w of %s", ErrLimit, inUnits(limits.Packed))
	}
	zipped, err := isZip(src)
	if err != nil {
		return nil, err
	}
	if !zipped {
		return nil, errors.New("the file is not a zip; zip the function's folder, and send that")
	}
	t, err := survey(src, limits)
	if err != nil {
		return nil, err
	}
	top := t.top()
	var paths []string
	for _, n := range t.nodes {
		if n.isDir() {
			continue
		}
		if err := verify(n); err != nil {
			return nil, damaged(fmt.Errorf("%q: %w", n.path, err))
		}
		paths = append(paths, strings.TrimPrefix(n.path, top))
	}
	slices.Sort(paths)
	return paths, nil
}

// verify has the zip reader check a file's length and checksum.
func verify(n *node) error {
	content, err := n.file.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = io.Copy(io.Discard, content)
	return err
}

func inUnits(size int64) string {
	if size%(1<<20) == 0 {
		return fmt.Sprintf("%d MiB", size>>20)
	}
	return fmt.Sprintf("%d bytes", size)
}
