package build

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tenon-faas/tenon/internal/instance/runtimes"
)

// maxManifest bounds what is read of a file that lists dependencies. Lock files are the largest.
const maxManifest = 16 << 20

// languageIn tells by the manifest, and returns "" if there is none.
func languageIn(dir string) runtimes.Language {
	for _, language := range runtimes.Languages() {
		if exists(dir, language.Manifest()) {
			return language
		}
	}
	return ""
}

// needsInstall reports whether source that is not Go needs its package manager.
func needsInstall(dir string, language runtimes.Language) (bool, error) {
	if err := checkLockHasManifest(dir, language); err != nil {
		return false, err
	}
	switch language {
	case runtimes.Python:
		return pythonWants(dir), nil
	case runtimes.Ruby:
		return rubyWants(dir), nil
	case runtimes.PHP:
		return phpWants(dir)
	default:
		return nodeWants(dir)
	}
}

// checkLockHasManifest refuses a lock file that no package manager would read, unless the archive brings its packages.
func checkLockHasManifest(dir string, language runtimes.Language) error {
	vendor := map[runtimes.Language]string{runtimes.NodeJS: "node_modules", runtimes.PHP: "vendor", runtimes.Ruby: "vendor/bundle"}[language]
	if vendor == "" || filledDir(dir, vendor) {
		return nil
	}
	for _, name := range language.DependencyFiles() {
		manifest := language.Manifest()
		if strings.HasPrefix(name, "gems.") {
			manifest = "gems.rb"
		}
		if exists(dir, name) && !exists(dir, manifest) && !pinsNothing(dir, name) {
			return fmt.Errorf("%s needs its %s; add that to the archive, or leave %[1]s out", name, manifest)
		}
	}
	return nil
}

// pinsNothing is true of the lock file that npm or Yarn leaves when it is run in a folder with no package.json.
func pinsNothing(dir, name string) bool {
	stray := name == "package-lock.json" || name == "yarn.lock"
	return stray && !bytes.Contains(readManifest(dir, name), []byte("version"))
}

// readJSON leaves into as it is for a file that is missing or blank.
func readJSON(dir, name string, into any) error {
	text := readManifest(dir, name)
	if len(bytes.TrimSpace(text)) == 0 {
		return nil
	}
	err := json.Unmarshal(text, into)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(text[:max(0, syntax.Offset-1)], []byte("\n"))
		return fmt.Errorf("%s:%d: %w; correct the JSON", name, line, err)
	}
	if err != nil {
		return fmt.Errorf("%s must be a JSON object", name)
	}
	return nil
}

// firstOf returns the first of the files that dir has, or "".
func firstOf(dir string, names ...string) string {
	for _, name := range names {
		if exists(dir, name) {
			return name
		}
	}
	return ""
}

func anyFilled(values ...any) bool {
	return slices.ContainsFunc(values, func(value any) bool {
		object, _ := value.(map[string]any)
		list, _ := value.([]any)
		return len(object)+len(list) > 0
	})
}

// exists, like all that reads the source, follows no link out of dir.
func exists(dir, name string) bool {
	f, err := os.OpenInRoot(dir, name)
	return err == nil && f.Close() == nil
}

func filledDir(dir, name string) bool {
	f, err := os.OpenInRoot(dir, name)
	if err != nil {
		return false
	}
	defer f.Close()
	names, _ := f.Readdirnames(1) // a file has none
	return len(names) > 0
}

// readManifest returns UTF-8 with no byte order mark, and nothing for a file that is missing.
func readManifest(dir, name string) []byte {
	f, err := os.OpenInRoot(dir, name)
	if err != nil {
		return nil
	}
	defer f.Close()
	data, _ := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), maxManifest))
	return data
}

// editManifest saves a file again as readManifest reads it, changed by edit. It skips one that is missing or too large.
func editManifest(dir, name string, mode fs.FileMode, edit func(string) string) error {
	text := readManifest(dir, name)
	if len(text) == 0 || len(text) == maxManifest {
		return nil
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return errors.Join(root.WriteFile(name, []byte(edit(string(text))), mode), root.Chmod(name, mode))
}
