package codecache

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"os"
	"path"

	"github.com/tenon-faas/tenon/internal/base/datadir"
)

const (
	// MaxCompiled is how many bytes of the disk one compiled form may take.
	MaxCompiled = 192 << 20
	// maxCompiledFiles counts directories too.
	maxCompiledFiles = 20_000
	// blockSize is what a directory takes on most file systems, and the most that a file's size is rounded up by.
	blockSize = 4 << 10
	// maxTrailer bounds what may follow the end of a tar.
	maxTrailer = 1 << 20
)

// untar makes the directory dir, writes a tar into it, and returns how many bytes of the disk that takes. The tar may
// hold only regular files and directories, each after its parent.
func untar(archive *tar.Reader, dir string) (footprint int64, err error) {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return 0, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return 0, err
	}
	defer root.Close()
	footprint = blockSize
	for range maxCompiledFiles {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return footprint, datadir.MakeReadable(dir)
		}
		if err != nil {
			return 0, err
		}
		if header.Size < 0 || header.Size > MaxCompiled-footprint-blockSize {
			return 0, fmt.Errorf("the compiled code is over the limit of %d MiB", MaxCompiled>>20)
		}
		footprint += header.Size + blockSize
		if err := extract(root, header, archive); err != nil {
			return 0, err
		}
	}
	return 0, fmt.Errorf("the compiled code is over the limit of %d files", maxCompiledFiles)
}

func extract(root *os.Root, header *tar.Header, content io.Reader) error {
	name := path.Clean(header.Name)
	switch {
	case header.Typeflag == tar.TypeDir && name == ".":
		return nil
	case header.Typeflag == tar.TypeDir:
		return root.Mkdir(name, 0o755)
	case header.Typeflag != tar.TypeReg:
		return fmt.Errorf("%.100q is neither a file nor a directory", name)
	}
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}

// drain reads what follows a tar, and returns the error with which its writer ends.
func drain(r io.Reader) error {
	_, err := io.CopyN(io.Discard, r, maxTrailer)
	switch {
	case err == nil:
		return errors.New("the compiler's output goes on after the end of its tar")
	case errors.Is(err, io.EOF):
		return nil
	}
	return err
}
