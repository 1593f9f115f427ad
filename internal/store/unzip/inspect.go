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

// ErrLimit is wrapped by the error for an archive that exceeds its Limits. Its text is part of those messages.
var ErrLimit = errors.New("the limit")

// Inspect checks a zip as Unpack would, but writes nothing. It returns the sorted paths of the files, relative to the
// deepest folder that holds all of them.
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
	t, err := scan(src, limits)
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
