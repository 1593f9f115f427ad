package selfservice

import (
	"archive/zip"
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tenon-faas/tenon/internal/cli"
	"github.com/tenon-faas/tenon/internal/store/unzip"
)

const (
	ignoreFile = ".tenonignore"
	// maxName is the length of the longest name that the console takes for a function.
	maxName = 57
)

// source is a file, a zip or a folder, as it was when it was scanned.
type source struct {
	path   string
	folder bool
	// files are those in the folder, or else the file itself.
	files []sourceFile
}

type sourceFile struct {
	name     string
	size     int64
	mode     fs.FileMode
	modified time.Time
}

// scan lists the files at a location, without those that are ignored.
func scan(location string) (*source, error) {
	absolute, err := filepath.Abs(location)
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(absolute)
	if err != nil {
		return nil, fail(cli.ExitUsage, "%v; name a function's file or folder", err)
	}
	src := &source{path: absolute, folder: info.IsDir()}
	if !src.folder {
		src.files = []sourceFile{{info.Name(), info.Size(), info.Mode(), info.ModTime()}}
		return src, nil
	}
	patterns := ignorePatterns(absolute)
	return src, fs.WalkDir(os.DirFS(absolute), ".", func(name string, entry fs.DirEntry, err error) error {
		skip := name != "." && ignored(patterns, name)
		switch {
		case skip && entry.IsDir():
			return fs.SkipDir
		case skip:
			return nil
		case err != nil, entry.IsDir(), entry.Type()&^fs.ModeSymlink != 0:
			return err
		case len(src.files) == unzip.MaxFiles:
			return fail(cli.ExitUsage, "%s holds over %d files; name the function's own folder",
				absolute, unzip.MaxFiles)
		}
		if info, err := entry.Info(); err == nil { // else an editor has just removed it
			src.files = append(src.files, sourceFile{name, info.Size(), info.Mode(), info.ModTime()})
		}
		return nil
	})
}

// ignorePatterns returns the patterns of what is left out of a folder: caches, what a build installs, secrets, and what
// the user's ignore file lists.
func ignorePatterns(dir string) []string {
	patterns := []string{
		".git", ".hg", ".tenon", ".idea", ".vscode", ".DS_Store", "*.swp", "*~", ".#*",
		"__pycache__", ".venv", "/venv", ".env", ".env.*", ignoreFile,
	}
	if _, err := os.Stat(filepath.Join(dir, "package.json")); err == nil {
		patterns = append(patterns, "/node_modules")
	}
	own, _ := os.ReadFile(filepath.Join(dir, ignoreFile))
	for line := range strings.Lines(asText(own)) {
		line = strings.TrimSpace(line)
		if line != "" && line[0] != '#' {
			patterns = append(patterns, strings.TrimSuffix(line, "/"))
		}
	}
	return patterns
}

// ignored reports whether a file is left out. The last pattern that matches decides. A pattern with a slash is matched
// against the whole path, and one that starts with ! brings a file back.
func ignored(patterns []string, name string) (skip bool) {
	for _, pattern := range patterns {
		pattern, keep := strings.CutPrefix(strings.ReplaceAll(pattern, "**/", ""), "!")
		subject := path.Base(name)
		if strings.Contains(pattern, "/") {
			pattern = strings.TrimPrefix(pattern, "/")
			subject = name
		}
		if matched, _ := path.Match(pattern, subject); matched {
			skip = !keep
		}
	}
	return skip
}

func (s *source) same(other *source) bool { return slices.Equal(s.files, other.files) }

func (s *source) isZip() bool { return !s.folder && strings.EqualFold(filepath.Ext(s.path), ".zip") }

var unfitForName = regexp.MustCompile(`[^a-z0-9]+`)

// name returns a default name for the function: that of the file or folder, or for a file such as main.py that of the
// folder it is in.
func (s *source) name() string {
	name := filepath.Base(s.path)
	if !s.folder {
		name = strings.TrimSuffix(name, filepath.Ext(name))
		if slices.Contains([]string{"main", "index", "handler"}, name) {
			name = filepath.Base(filepath.Dir(s.path))
		}
	}
	name = unfitForName.ReplaceAllString(strings.ToLower(name), "-")
	return strings.Trim(name[:min(len(name), maxName)], "-")
}

// names returns the paths of the files that would be deployed.
func (s *source) names() ([]string, error) {
	if !s.isZip() {
		return each(s.files, func(f sourceFile) string { return f.name }), nil
	}
	file, err := os.Open(s.path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	limits := unzip.Limits{Packed: math.MaxInt64, Unpacked: unzip.MaxUnpacked, Files: unzip.MaxFiles}
	return unzip.Inspect(io.NewSectionReader(file, 0, s.files[0].size), limits)
}

// pack returns the source as a zip, which the caller closes, and its size.
func (s *source) pack() (*os.File, int64, error) {
	if s.isZip() {
		file, err := os.Open(s.path)
		return file, s.files[0].size, err
	}
	if len(s.files) == 0 {
		return nil, 0, fail(cli.ExitUsage, "%s holds no file to deploy", s.path)
	}
	packed, err := os.CreateTemp("", "tenon-deploy")
	if err != nil {
		return nil, 0, err
	}
	_ = os.Remove(packed.Name())
	zipper := zip.NewWriter(packed)
	for _, f := range s.files {
		if err := s.add(zipper, f); err != nil {
			_ = packed.Close()
			return nil, 0, fmt.Errorf("pack %s: %w", f.name, err)
		}
	}
	err = zipper.Close()
	size, seekErr := packed.Seek(0, io.SeekCurrent)
	return packed, size, cmp.Or(err, seekErr)
}

func (s *source) add(zipper *zip.Writer, f sourceFile) error {
	location := s.path
	if s.folder {
		location = filepath.Join(s.path, f.name)
	}
	header := &zip.FileHeader{Name: f.name, Method: zip.Deflate}
	header.SetMode(f.mode)
	w, err := zipper.CreateHeader(header)
	if err != nil {
		return err
	}
	if f.mode&fs.ModeSymlink != 0 {
		target, err := os.Readlink(location)
		_, writeErr := io.WriteString(w, filepath.ToSlash(target))
		return cmp.Or(err, writeErr)
	}
	content, err := os.Open(location)
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = io.Copy(w, content)
	return err
}
