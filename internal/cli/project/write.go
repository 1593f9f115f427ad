package project

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/tenon-faas/tenon/internal/cli/source"
	"github.com/tenon-faas/tenon/internal/store/unzip"
)

// fitsFolder reports whether files can be written to any user's disk, and be deployed from there unchanged. That is
// not so for names that differ only in case, that no line of an ignore file can match, or that control what is
// ignored. Nor is a repository unpacked, whose settings could have git run a command.
func fitsFolder(files []unzip.File) bool {
	spelling := map[string]string{}
	for _, f := range files {
		for name := f.Path; name != "."; name = path.Dir(name) {
			base, folded := path.Base(name), strings.ToLower(name)
			unfit := strings.ContainsFunc(base, unicode.IsControl) || base != strings.TrimSpace(base) ||
				slices.Contains([]string{".git", ".hg", source.IgnoreFile}, strings.ToLower(base))
			if other, seen := spelling[folded]; unfit || seen && other != name {
				return false
			}
			spelling[folded] = name
		}
	}
	return true
}

// writeFolder makes a deploy of a folder send these files. It removes the others that a deploy would send, and leaves
// those that are ignored, such as .env.
func writeFolder(project *os.Root, folder string, files []unzip.File) error {
	if err := project.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	root, err := project.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	dir := filepath.Join(project.Name(), folder)
	old, err := source.Scan(dir)
	if err != nil {
		return err
	}
	for _, f := range old.Files() {
		if err := root.Remove(f.Path); err != nil {
			return err
		}
	}
	var names []string
	for _, f := range files { // no file lies below a link, since a zip with such a path is refused
		if err := writeFile(root, f); err != nil {
			return err
		}
		names = append(names, f.Path)
	}
	return appendExceptions(root, source.Exceptions(dir, names))
}

func writeFile(root *os.Root, f unzip.File) error {
	content, err := f.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	if !f.IsLink() {
		mode := fs.FileMode(0o644)
		if f.Mode&0o111 != 0 {
			mode = 0o755
		}
		return replace(root, f.Path, content, mode)
	}
	target, err := io.ReadAll(content)
	if err == nil {
		err = makeWay(root, f.Path)
	}
	if err != nil {
		return err
	}
	return root.Symlink(string(target), f.Path)
}

func appendExceptions(root *os.Root, lines []string) error {
	if len(lines) == 0 {
		return nil
	}
	old, _ := root.ReadFile(source.IgnoreFile)
	text := strings.TrimSpace(string(old) + "\n# The function's code has these, which a deploy would leave out.")
	return replace(root, source.IgnoreFile, strings.NewReader(text+"\n"+strings.Join(lines, "\n")+"\n"), 0o644)
}

// replace writes a file in place of one that is there. It never writes through a link of that name.
func replace(root *os.Root, name string, content io.Reader, mode fs.FileMode) error {
	if err := makeWay(root, name); err != nil {
		return err
	}
	return writeNew(root, name, content, mode)
}

// makeWay makes the folder of a file, and removes a file, link or empty folder of its name.
func makeWay(root *os.Root, name string) error {
	if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	if err := root.Remove(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// writeNew writes a file that does not exist.
func writeNew(root *os.Root, name string, content io.Reader, mode fs.FileMode) error {
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
