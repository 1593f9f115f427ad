package source

import (
	"archive/zip"
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/tenon-faas/tenon/internal/store/unzip"
)

// Files returns the files of a source that is a folder. Of their modes it keeps only what a deploy does.
func (s *Source) Files() []unzip.File {
	files := make([]unzip.File, len(s.files))
	for i, f := range s.files {
		location := filepath.Join(s.Path, f.name)
		open := func() (io.ReadCloser, error) { return os.Open(location) }
		mode := fs.FileMode(0o644)
		switch {
		case f.mode&fs.ModeSymlink != 0:
			mode = fs.ModeSymlink | 0o777
			open = func() (io.ReadCloser, error) {
				target, err := os.Readlink(location)
				return io.NopCloser(strings.NewReader(filepath.ToSlash(target))), err
			}
		case f.mode&0o111 != 0:
			mode = 0o755
		}
		files[i] = unzip.File{Path: f.name, Mode: mode, Size: f.size, Open: open}
	}
	return files
}

// Pack returns a folder or a zip as a zip, which the caller closes, and its size.
func (s *Source) Pack() (*os.File, int64, error) {
	if s.isZip() {
		file, err := os.Open(s.Path)
		return file, s.files[0].size, err
	}
	packed, err := os.CreateTemp("", "tenon-deploy")
	if err != nil {
		return nil, 0, err
	}
	_ = os.Remove(packed.Name())
	zipper := zip.NewWriter(packed)
	for _, f := range s.Files() {
		if err := add(zipper, f); err != nil {
			_ = packed.Close()
			return nil, 0, fmt.Errorf("pack %s: %w", f.Path, err)
		}
	}
	err = zipper.Close()
	size, seekErr := packed.Seek(0, io.SeekCurrent)
	return packed, size, cmp.Or(err, seekErr)
}

func add(zipper *zip.Writer, f unzip.File) error {
	header := &zip.FileHeader{Name: f.Path, Method: zip.Deflate}
	header.SetMode(f.Mode)
	w, err := zipper.CreateHeader(header)
	if err != nil {
		return err
	}
	content, err := f.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = io.Copy(w, content)
	return err
}
