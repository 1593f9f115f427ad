package unzip

import (
	"io"
	"io/fs"
	"slices"
	"strings"
)

// File is one file or link of some code, with the content that its author gave it.
type File struct {
	// Path has forward slashes.
	Path string
	Mode fs.FileMode
	Size int64
	// Open returns the content. That of a link is its target.
	Open func() (io.ReadCloser, error)
}

// IsLink reports whether the file is a symbolic link.
func (f File) IsLink() bool { return f.Mode&fs.ModeSymlink != 0 }

// IsZip reports whether src starts as a zip does.
func IsZip(src io.ReaderAt) bool {
	zipped, _ := isZip(src)
	return zipped
}

// Within returns files with their paths relative to a folder that holds all of them, as Files gives it.
func Within(top string, files []File) []File {
	files = slices.Clone(files)
	for i := range files {
		files[i].Path = strings.TrimPrefix(files[i].Path, top)
	}
	return files
}

// Files checks a zip's names, sizes and links as Unpack would, and returns its files, sorted by path. top is the
// deepest folder that holds all of them, with a slash at its end, or "".
func Files(src *io.SectionReader) (files []File, top string, err error) {
	t, err := scan(src, Limits{Unpacked: MaxUnpacked, Files: MaxFiles})
	if err != nil {
		return nil, "", err
	}
	for _, n := range t.nodes {
		if n.isDir() {
			continue
		}
		file := File{Path: n.path, Mode: n.file.Mode(), Size: int64(n.file.UncompressedSize64), Open: n.file.Open}
		if n.isLink() {
			file.Size = int64(len(n.target))
			file.Open = func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(n.target)), nil }
		}
		files = append(files, file)
	}
	slices.SortFunc(files, func(a, b File) int { return strings.Compare(a.Path, b.Path) })
	return files, t.top(), nil
}
