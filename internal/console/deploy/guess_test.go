package deploy

import (
	"bytes"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/internal/store/unzip"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestTheLanguageOfAZip(t *testing.T) {
	for files, want := range map[string]runtimes.Language{
		"index.php assets/app.js":          runtimes.PHP,
		"index.php app.js package.json":    runtimes.PHP,
		"app.py":                           runtimes.Python,
		"app.py app.js":                    runtimes.Python,
		"server.js package.json tools.py":  runtimes.NodeJS,
		"src/run.rb public/site.js README": runtimes.Ruby,
		"go.mod hello/hello.go":            runtimes.Go,
		"a.py b.rb":                        "",
		"README":                           "",
	} {
		testenv.Equal(t, files, GuessLanguage(strings.Fields(files)), want)
	}
}

func TestTheEntryPointOfAPythonZip(t *testing.T) {
	type files = map[string]string
	for _, tt := range []struct {
		files         files
		present, want string
	}{
		{files{"app.py": "def main(): pass"}, "main.main", "app.main"},
		{files{"job.py": "\uFEFFasync def handler(e):\r\n", "setup.py": ""}, "main.main", "job.handler"},
		{files{"app.py": "", "main.py": ""}, "main.main", "main.main"},
		{files{"app.py": "", "main/__init__.py": ""}, "main.main", "main.main"},
		{files{"a.py": "", "b.py": ""}, "main.main", "main.main"},
		{files{"main.py": ""}, "app.main", "main.main"},
		{files{"app.py": ""}, "api.run", "api.run"},
		{files{"__init__.py": "", "util.py": ""}, "pkg.main", "pkg.main"},
	} {
		zip := testenv.Zip(t, tt.files)
		names := slices.Sorted(maps.Keys(tt.files))
		all, _, err := unzip.Files(io.NewSectionReader(bytes.NewReader(zip), 0, int64(len(zip))))
		testenv.Must(t, err)
		code := newCode{modules: modulesIn(names, func() []unzip.File { return all })}
		testenv.Equal(t, strings.Join(names, " "), code.entrypointFor(tt.present), tt.want)
	}
}
