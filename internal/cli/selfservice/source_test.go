package selfservice

import (
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/internal/instance/runtimes"
)

func TestLanguageOf(t *testing.T) {
	for names, want := range map[string]runtimes.Language{
		"hello.PY": runtimes.Python, "a.mjs": runtimes.NodeJS, "src/x/a.rb README.md": runtimes.Ruby,
		"main.py static/app.js package.json": runtimes.Python, "handler.go go.mod tools.py": runtimes.Go,
		"app.php assets/a.js": runtimes.PHP, "a.py b.rb": "", "notes.txt": "", "": "",
	} {
		if got := languageOf(strings.Fields(names)); got != want {
			t.Errorf("%s: got %q, want %q", names, got, want)
		}
	}
}

func TestNames(t *testing.T) {
	for path, want := range map[string]string{
		"/x/Send_Mail.py": "send-mail", "/x/My App/main.go": "my-app", "/x/site.v2.zip": "site-v2", "/x/_.js": "",
	} {
		if got := (&source{path: path}).name(); got != want {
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
