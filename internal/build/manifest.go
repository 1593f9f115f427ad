package build

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tenon-faas/tenon/internal/runtimes"
)

// maxManifest bounds what is read of a file that lists dependencies. Lock files are the largest.
const maxManifest = 16 << 20

// ecosystem is how a language names its dependencies.
type ecosystem struct {
	// beside are the files, other than the manifest, that its package manager reads.
	beside []string
	// wants reports whether the manifest asks for anything that dir lacks.
	wants func(dir string, manifest []byte) (bool, error)
}

func ecosystemOf(language runtimes.Language) ecosystem {
	return map[runtimes.Language]ecosystem{
		runtimes.Python: {nil, pythonWants},
		runtimes.NodeJS: {[]string{"package-lock.json", "npm-shrinkwrap.json"}, nodeWants},
		runtimes.PHP:    {[]string{"composer.lock"}, phpWants},
		runtimes.Ruby:   {[]string{"Gemfile.lock"}, rubyWants},
		runtimes.Go:     {[]string{"go.sum"}, nil},
	}[language]
}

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
	manifest := readManifest(dir, language.Manifest())
	if strings.TrimSpace(string(manifest)) == "" {
		return false, nil
	}
	wants, err := ecosystemOf(language).wants(dir, manifest)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return false, fmt.Errorf("%s:%d: %w; correct the JSON", language.Manifest(), 1+strings.Count(string(manifest[:max(0, syntax.Offset-1)]), "\n"), err)
	}
	if err != nil {
		return false, fmt.Errorf("%s must be a JSON object", language.Manifest())
	}
	return wants, nil
}

var (
	// plainRequirement is a name, with at most an exact version.
	plainRequirement = regexp.MustCompile(`^([\w.-]+)\s*(?:==\s*([\w.+!]+))?$`)
	separators       = regexp.MustCompile(`[-_.]+`)
	gemLine          = regexp.MustCompile(`(?m)^[^#\n]*\b(gem|gemspec|eval_gemfile)\b`)
)

// pythonWants takes a package to be there if `pip install --target` has left its record of it.
func pythonWants(dir string, manifest []byte) (bool, error) {
	normal := func(name string) string { return separators.ReplaceAllString(strings.ToLower(name), "_") }
	installed := map[string]string{}
	entries, _ := os.ReadDir(dir) // then nothing is installed
	for _, entry := range entries {
		if record, ok := strings.CutSuffix(entry.Name(), ".dist-info"); ok {
			name, version, _ := strings.Cut(record, "-")
			installed[normal(name)] = version
		}
	}
	for line := range strings.Lines(string(manifest)) {
		line, _, _ = strings.Cut(line, "#")
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		match := plainRequirement.FindStringSubmatch(line)
		if match == nil {
			return true, nil
		}
		if version := installed[normal(match[1])]; version == "" || (match[2] != "" && match[2] != version) {
			return true, nil
		}
	}
	return false, nil
}

func nodeWants(dir string, manifest []byte) (bool, error) {
	var m struct{ Dependencies, OptionalDependencies, Workspaces any }
	err := json.Unmarshal(manifest, &m)
	wants := anyFilled(m.Dependencies, m.OptionalDependencies, m.Workspaces) || hasInstallScripts(manifest)
	return wants && !filledDir(dir, "node_modules"), err
}

// hasInstallScripts reports whether `npm install` runs a script of this package.json.
func hasInstallScripts(manifest []byte) bool {
	var m struct {
		Scripts struct{ Preinstall, Install, Postinstall, Prepublish, Prepare string }
	}
	_ = json.Unmarshal(manifest, &m) // npm says what is wrong with it
	s := m.Scripts
	return s.Preinstall+s.Install+s.Postinstall+s.Prepublish+s.Prepare != ""
}

// phpWants counts an autoload section, since Composer writes the loader.
func phpWants(dir string, manifest []byte) (bool, error) {
	var m struct{ Require, Autoload any }
	err := json.Unmarshal(manifest, &m)
	wants := anyFilled(m.Autoload)
	required, _ := m.Require.(map[string]any)
	for name := range required {
		wants = wants || strings.Contains(name, "/") // the others are PHP and its extensions
	}
	return wants && !exists(dir, "vendor/autoload.php"), err
}

func rubyWants(dir string, manifest []byte) (bool, error) {
	return gemLine.Match(manifest) && !filledDir(dir, "vendor/bundle"), nil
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
