package source

import (
	"fmt"
	"testing"

	"github.com/tenon-faas/tenon/internal/console/deploy"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestFoldersAndZipsTellTheirLanguageAndEntryPoint(t *testing.T) {
	for _, tt := range []struct {
		files      map[string]string
		language   runtimes.Language
		entrypoint string
	}{
		{map[string]string{"index.php": "", "assets/app.js": ""}, runtimes.PHP, ""},
		{map[string]string{"site/index.php": "", "site/assets/app.js": ""}, runtimes.PHP, ""},
		{map[string]string{"app.py": ""}, runtimes.Python, "app.main"},
		{map[string]string{"top/app.py": "def handler(event, context): pass"}, runtimes.Python, "app.handler"},
		{map[string]string{"main.py": "", "static/app.js": "", "package.json": ""}, runtimes.Python, "main.main"},
		{map[string]string{"handler.go": "", "go.mod": "", "tools.py": ""}, runtimes.Go, ""},
		{map[string]string{"a.mjs": ""}, runtimes.NodeJS, "main"},
		{map[string]string{"src/x/a.rb": "", "README.md": ""}, runtimes.Ruby, ""},
		{map[string]string{"Hello.RB": ""}, runtimes.Ruby, ""},
		{map[string]string{"a.py": "", "b.rb": ""}, "", ""},
		{map[string]string{"notes.txt": ""}, "", ""},
	} {
		zipped := writeAll(t, 0o644, map[string]string{"code.zip": string(testenv.Zip(t, tt.files))}) + "/code.zip"
		for _, location := range []string{writeAll(t, 0o644, tt.files), zipped} {
			src := mustScan(t, location)
			names, err := src.Names()
			testenv.Must(t, err)
			testenv.Equal(t, fmt.Sprint(tt.files), deploy.GuessLanguage(names), tt.language)
			testenv.Equal(t, fmt.Sprint(tt.files), src.DefaultEntrypoint(tt.language), tt.entrypoint)
		}
	}
}

func TestNames(t *testing.T) {
	for path, want := range map[string]string{
		"/x/Send_Mail.py": "send-mail", "/x/My App/main.go": "my-app", "/x/site.v2.zip": "site-v2", "/x/_.js": "",
	} {
		if got := (&Source{Path: path}).Name(); got != want {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
}

func TestIgnored(t *testing.T) {
	patterns := append(ignorePatterns(t.TempDir()), "*.md", "!KEEP.md", "/build", "docs/*.png", "**/fixtures", "!.env.public", "[")
	for name, want := range map[string]bool{
		".git": true, "a/__pycache__": true, ".env.local": true, "a/b.md": true, "build": true, "docs/a.png": true, "a/fixtures": true,
		"KEEP.md": false, "a/build": false, "a.png": false, ".env.public": false, "node_modules": false, "lib/venv": false,
	} {
		if got := ignored(patterns, name); got != want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
