package runtimes

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
)

func TestALoadFailsWithItsPlace(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		language    Language
		entry, code string
		archive     tree
		want        Place
	}{
		"Python syntax":     {Python, "", "\ndef main(:\n", nil, Place{"main.py", 2}},
		"Python import":     {Python, "", "\n\nimport absent", nil, Place{"main.py", 3}},
		"Python handler":    {Python, "", "def other(): pass", nil, Place{"main.py", 0}},
		"Python parameters": {Python, "", "\ndef main(a, b, c): pass", nil, Place{"main.py", 2}},
		"Python only file":  {Python, "main.main", "", tree{"app.py": "\n1 / 0"}, Place{"app.py", 2}},
		"Python module":     {Python, "", "", tree{"main.py": "import lib.a", "lib/a.py": "\n\nif"}, Place{"lib/a.py", 3}},

		"Node.js syntax":  {NodeJS, "", "\nmodule.exports = (;", nil, Place{"main.js", 2}},
		"Node.js require": {NodeJS, "", "\n\nrequire('absent');", nil, Place{"main.js", 3}},
		"Node.js handler": {NodeJS, "", "exports.other = 1;", nil, Place{"main.js", 0}},
		"Node.js package": {NodeJS, "", "// absent\nimport 'node:os';\nimport a from 'absent';", nil, Place{"main.js", 3}},
		"Node.js import":  {NodeJS, "", "", tree{"index.mjs": "\nimport './absent.mjs';"}, Place{"index.mjs", 2}},
		"Node.js export":  {NodeJS, "", "", tree{"index.mjs": "\nimport { absent } from 'node:os';"}, Place{"index.mjs", 2}},
		"Node.js module": {
			NodeJS, "", "", tree{"index.mjs": "import './a b/é.mjs';", "a b/é.mjs": "\n\nlet let;"}, Place{"a b/é.mjs", 3},
		},
		"Node.js dependency": {
			NodeJS, "", "", tree{"index.js": "\nrequire('dep');", "node_modules/dep/index.js": "null.a;"}, Place{"index.js", 2},
		},

		"Ruby syntax":     {Ruby, "", "\n\ndef handler(; 1 +* end", nil, Place{"main.rb", 3}},
		"Ruby require":    {Ruby, "", "\nrequire_relative 'absent'", nil, Place{"main.rb", 2}},
		"Ruby handler":    {Ruby, "", "def other = 1", nil, Place{"main.rb", 0}},
		"Ruby parameters": {Ruby, "", "\ndef handler(a, b, c) = 1", nil, Place{"main.rb", 2}},
		"Ruby file":       {Ruby, "", "", tree{"main.rb": "require 'a'", "lib/a.rb": "\n1 +* end"}, Place{"lib/a.rb", 2}},

		"PHP syntax":           {PHP, "", "<?php\n\nfunction handler( {", nil, Place{"main.php", 3}},
		"PHP require":          {PHP, "", "<?php\nrequire __DIR__ . '/absent.php';\nfunction handler() {}", nil, Place{"main.php", 2}},
		"PHP handler":          {PHP, "", "<?php function other() {}", nil, Place{"main.php", 0}},
		"PHP handler, by file": {PHP, "main.php", "<?php function other() {}", nil, Place{"main.php", 0}},
		"PHP redeclared":       {PHP, "", "<?php\nfunction handler() {}\nfunction handler() {}", nil, Place{"main.php", 3}},
		"PHP script's syntax":  {PHP, "", "<?php\necho (;", nil, Place{"main.php", 2}},
		"PHP script's compile": {PHP, "", "<?php\necho 1;\nbreak;", nil, Place{"main.php", 3}},
		"PHP script's require": {PHP, "", "<?php\n$a = 1;\nrequire_once('absent.php');\necho 1;", nil, Place{"main.php", 3}},
		"PHP script's library": {
			PHP, "", "", tree{"index.php": "<?php require __DIR__ . '/b/a.php'; echo 1;", "b/a.php": "<?php\n(;"}, Place{"b/a.php", 2},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, err := start(t, c.language, c.entry, c.code, c.archive)
			if err == nil {
				t.Fatal("the code has loaded")
			}
			report := err.Error()
			if !errors.As(err, new(*CodeError)) { // the runtime has exited
				report = p.printed()
			}
			if first, _, _ := strings.Cut(report, "\n"); c.language == NodeJS && strings.Contains(report, "SyntaxError") {
				contains(t, first, "SyntaxError")
			}
			if got := Locate(report, filepath.Join(p.dir, "code")); got != c.want {
				t.Errorf("got %v, want %v, from:\n%s", got, c.want, report)
			}
		})
	}
}

func TestAPHPScriptLoadsIfItMayNeverReachAMissingFile(t *testing.T) {
	t.Parallel()
	p := mustStart(t, PHP, `<?php if (empty($_GET)) { exit("fine"); } require "absent.php";`)
	contains(t, p.get("/"), "<fine>")
}

func TestLocateReadsTheReportsOfGoAndOfFissionsImages(t *testing.T) {
	const root = "/userfunc/deployarchive"
	for report, want := range map[string]Place{
		"panic: oh\n\ngoroutine 1 [running]:\nregexp.MustCompile()\n\t/go/src/regexp/regexp.go:3 +0x1\n" +
			"function/lib.Open(...)\n\t/build/src/lib/a.go:7\nmain.init.0()\n\t/build/src/main.go:12 +0x25\n": {"lib/a.go", 7},
		`File "/app/server.py", line 9` + "\n" + `File "` + root + `", line 4` + "\nSyntaxError": {"main.py", 4},
		root + ".js:2\nSyntaxError\n    at wrapSafe (node:internal/modules:1:1)":                 {"main.js", 2},
		"Parse error: oh in " + root + "/a/b.php on line 5":                                      {"a/b.php", 5},
		"at " + root + "/../../etc/a.rb:1":                                                       {},
		"the runtime answered /v2/specialize with 500":                                           {},
	} {
		testenv.Equal(t, report, Locate(report, root), want)
	}
}

func FuzzLocateStaysInTheCode(f *testing.F) {
	f.Add("file:///code/%2e%2e/a.js:1\n  at /code/a.rb:99999999999999999999\n/code")
	f.Fuzz(func(t *testing.T, report string) {
		if got := Locate(report, "/code"); got != (Place{}) && (!filepath.IsLocal(got.File) || got.Line < 0) {
			t.Errorf("got %v", got)
		}
	})
}
