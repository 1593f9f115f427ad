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
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/internal/store/unzip"
)

const ignoreFile = ".tenonignore"

// source is a file, a zip or a folder, as it was when looked at.
type source struct {
	path   string
	folder bool
	// files are those of the folder, or else the one itself.
	files []sourceFile
}

type sourceFile struct {
	name     string
	size     int64
	mode     fs.FileMode
	modified time.Time
}

func look(location string) (*source, error) {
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
		switch skip := name != "." && ignored(patterns, name); {
		case skip && entry.IsDir():
			return fs.SkipDir
		case skip:
			return nil
		case err != nil, entry.IsDir(), entry.Type()&^fs.ModeSymlink != 0:
			return err
		case len(src.files) == unzip.MaxFiles:
			return fail(cli.ExitUsage, "%s holds over %d files; name the function's own folder", absolute, unzip.MaxFiles)
		}
		if info, err := entry.Info(); err == nil { // else an editor has just removed it
			src.files = append(src.files, sourceFile{name, info.Size(), info.Mode(), info.ModTime()})
		}
		return nil
	})
}

// ignorePatterns returns what is left out of a folder: caches, what a build installs, secrets, and the user's own choice.
func ignorePatterns(dir string) []string {
	patterns := []string{
		".git", ".hg", ".tenon", ".idea", ".vscode", ".DS_Store", "*.swp", "*~", ".#*", "__pycache__", ".venv", "/venv", ".env", ".env.*", ignoreFile,
	}
	if _, err := os.Stat(filepath.Join(dir, "package.json")); err == nil {
		patterns = append(patterns, "/node_modules")
	}
	own, _ := os.ReadFile(filepath.Join(dir, ignoreFile))
	for line := range strings.Lines(asText(own)) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			patterns = append(patterns, strings.TrimSuffix(line, "/"))
		}
	}
	return patterns
}

// ignored has the last pattern that matches decide. One with a slash is for the whole path, and ! brings back.
func ignored(patterns []string, name string) (skip bool) {
	for _, pattern := range patterns {
		pattern, keep := strings.CutPrefix(strings.ReplaceAll(pattern, "**/", ""), "!")
		subject := path.Base(name)
		if strings.Contains(pattern, "/") {
			pattern, subject = strings.TrimPrefix(pattern, "/"), name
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

// name returns the file's, or the folder's where that says more.
func (s *source) name() string {
	name := filepath.Base(s.path)
	if !s.folder {
		if name = strings.TrimSuffix(name, filepath.Ext(name)); slices.Contains([]string{"main", "index", "handler"}, name) {
			name = filepath.Base(filepath.Dir(s.path))
		}
	}
	name = unfitForName.ReplaceAllString(strings.ToLower(name), "-")
	return strings.Trim(name[:min(len(name), 57)], "-")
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
	return unzip.Inspect(io.NewSectionReader(file, 0, s.files[0].size), unzip.Limits{Packed: math.MaxInt64, Unpacked: unzip.MaxUnpacked, Files: unzip.MaxFiles})
}

// languageOf goes by the strongest sign that points to one language alone, or returns "".
func languageOf(names []string) runtimes.Language {
	byExtension := func(name string) runtimes.Language {
		return runtimes.ForExtension(strings.ToLower(path.Ext(name)))
	}
	for _, sign := range []func(string) runtimes.Language{
		func(name string) runtimes.Language {
			return map[string]runtimes.Language{"main": byExtension(name), "index": byExtension(name)}[strings.TrimSuffix(name, path.Ext(name))]
		},
		func(name string) runtimes.Language {
			for _, language := range runtimes.Languages() {
				if name == language.Manifest() {
					return language
				}
			}
			return ""
		},
		func(name string) runtimes.Language {
			return map[string]runtimes.Language{".": byExtension(name)}[path.Dir(name)]
		},
		byExtension,
	} {
		found := slices.DeleteFunc(each(names, sign), func(l runtimes.Language) bool { return l == "" })
		if slices.Sort(found); len(slices.Compact(found)) == 1 {
			return found[0]
		}
	}
	return ""
}

// entrypointOf returns one for a Python folder whose only module is not main, or "".
func entrypointOf(language runtimes.Language, names []string) string {
	modules := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return path.Dir(name) != "." || path.Ext(name) != ".py" })
	if language != runtimes.Python || len(modules) != 1 {
		return ""
	}
	return strings.TrimSuffix(modules[0], ".py") + ".main"
}

// pack returns a zip, which the caller closes, and its size.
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
