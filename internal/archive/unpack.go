// Package archive unpacks the code that users send: one file, or a zip however
// it was made. Nothing is written outside the target directory.
package archive

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits of one archive.
const (
	MaxPacked   = 512 << 20
	MaxUnpacked = 1 << 30
	MaxFiles    = 200_000
	maxDepth    = 64
	maxLink     = 4096
)

// Layout says what Unpack makes of an archive.
type Layout struct {
	// FileName is what to call an archive that is one file.
	FileName string
	// KeepZip treats a zip as one file too.
	KeepZip bool
}

// Contents describes what Unpack wrote.
type Contents struct {
	// Single is set when the archive became the file Layout.FileName.
	Single bool
	Size   int64
}

// Unpack writes an archive into the existing directory dir.
func Unpack(src *io.SectionReader, dir string, layout Layout) (Contents, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return Contents{}, err
	}
	defer root.Close()
	head := make([]byte, 262)
	n, _ := src.ReadAt(head, 0)
	switch head = head[:n]; {
	case layout.KeepZip:
	case bytes.HasPrefix(head, []byte("PK\x03\x04")), bytes.HasPrefix(head, []byte("PK\x05\x06")):
		size, err := unzip(src, root)
		return Contents{Size: size}, err
	case bytes.HasPrefix(head, []byte("\x1f\x8b")), n == 262 && bytes.HasSuffix(head, []byte("\x00ustar")):
		return Contents{}, errors.New("the archive is a tar or gzip file; send a zip, or a single source file")
	}
	return Contents{Single: true, Size: src.Size()}, write(root, layout.FileName, src, 0o644)
}

type entry struct {
	*zip.File
	path string
}

func unzip(src *io.SectionReader, root *os.Root) (int64, error) {
	entries, size, err := survey(src, Limits{Unpacked: MaxUnpacked, Files: MaxFiles})
	if err != nil {
		return 0, err
	}
	// Links come last, so that nothing is ever written through one.
	var links []entry
	for _, e := range entries {
		dir := path.Dir(e.path)
		if e.isDir() {
			dir = e.path
		}
		err := root.MkdirAll(dir, 0o755)
		switch {
		case err != nil, e.isDir():
		case e.Mode()&fs.ModeSymlink != 0:
			links = append(links, e)
		default:
			err = e.extract(root)
		}
		if err != nil {
			return 0, fmt.Errorf("unpack %q: %w", e.path, err)
		}
	}
	return size, link(root, links)
}

// survey checks every name and size before anything is written. The zip reader
// fails on an entry that is longer than it says.
func survey(src *io.SectionReader, limits Limits) (entries []entry, size int64, err error) {
	reader, err := zip.NewReader(src, src.Size())
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return nil, 0, fmt.Errorf("the zip is damaged or cut short (%w); make it again", err)
	}
	paths := map[string]bool{}
	for _, f := range reader.File {
		name := path.Clean(strings.ReplaceAll(f.Name, `\`, "/"))
		switch {
		case name == "." || name == "/" || litter(name):
			continue
		case escapes(name):
			return nil, 0, fmt.Errorf("the zip holds %q, which lies outside it; zip from inside the function's folder", f.Name)
		case strings.Count(name, "/") >= maxDepth:
			return nil, 0, fmt.Errorf("the zip nests folders more than %d deep", maxDepth)
		case f.Flags&1 != 0:
			return nil, 0, errors.New("the zip is encrypted; make it again with no password")
		case f.UncompressedSize64 > uint64(limits.Unpacked-size):
			return nil, 0, fmt.Errorf("the zip unpacks to more than %w of %d MiB", ErrLimit, limits.Unpacked>>20)
		}
		for p := name; p != "." && !paths[p]; p = path.Dir(p) {
			paths[p] = true
		}
		if len(paths) > limits.Files {
			return nil, 0, fmt.Errorf("the zip holds more than %w of %d files and folders", ErrLimit, limits.Files)
		}
		size += int64(f.UncompressedSize64)
		entries = append(entries, entry{f, name})
	}
	if len(entries) == 0 {
		return nil, 0, errors.New("the zip holds no files")
	}
	return entries, size, nil
}

func escapes(cleaned string) bool {
	return path.IsAbs(cleaned) || cleaned == ".." || strings.HasPrefix(cleaned, "../") || (len(cleaned) > 2 && cleaned[1:3] == ":/")
}

// litter is what file managers add to a zip unasked.
func litter(name string) bool {
	base := path.Base(name)
	return slices.Contains(strings.Split(name, "/"), "__MACOSX") || strings.HasPrefix(base, "._") ||
		slices.Contains([]string{".DS_Store", "Thumbs.db", "desktop.ini"}, base)
}

func (e entry) isDir() bool { return e.Mode().IsDir() || strings.HasSuffix(e.Name, `\`) }

func (e entry) extract(root *os.Root) error {
	content, err := e.Open()
	if errors.Is(err, zip.ErrAlgorithm) {
		return fmt.Errorf("%w; make the zip with Deflate", err)
	}
	if err != nil {
		return err
	}
	defer content.Close()
	mode := fs.FileMode(0o644)
	if e.Mode()&0o111 != 0 {
		mode = 0o755
	}
	return write(root, e.path, content, mode)
}

// write saves source code as UTF-8 with no byte order mark, which is all that
// some of the languages read. Other files stay as they are.
func write(root *os.Root, name string, content io.Reader, mode fs.FileMode) error {
	if slices.Contains([]string{".py", ".js", ".mjs", ".cjs", ".go", ".mod"}, path.Ext(name)) || path.Base(name) == "package.json" {
		content = transform.NewReader(content, unicode.BOMOverride(transform.Nop))
	}
	f, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	return errors.Join(err, f.Close())
}

func link(root *os.Root, links []entry) error {
	for _, e := range links {
		target, err := e.target()
		if err == nil {
			err = root.Symlink(target, e.path)
		}
		if err != nil {
			return fmt.Errorf("unpack the link %q: %w", e.path, err)
		}
	}
	// A link can also lead out by way of another one.
	for _, e := range links {
		if _, err := root.Stat(e.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("the link %q cannot be followed inside the zip: %w", e.path, err)
		}
	}
	return nil
}

func (e entry) target() (string, error) {
	content, err := e.Open()
	if err != nil {
		return "", err
	}
	defer content.Close()
	data, err := io.ReadAll(io.LimitReader(content, maxLink))
	target := string(data)
	if path.IsAbs(target) || escapes(path.Join(path.Dir(e.path), target)) {
		return "", fmt.Errorf("it points to %q, outside the zip; put the file itself in the zip", target)
	}
	return target, err
}
