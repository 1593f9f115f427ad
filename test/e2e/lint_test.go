package e2e

import (
	"testing"

	"github.com/tenon-faas/tenon/internal/build/lint"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestLintingAnArchive(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"python3", "node", "php", "ruby"} {
		if !onCluster {
			testenv.Program(t, program)
		}
	}
	u := sharedPlain(t).user(t)
	zip := testenv.Zip(t, files{"main.py": "def main(): pass", "a.js": "\n(", "a.php": "<?php\n(", "a.rb": "\n(", "a.go": "package a\n("})
	var report lint.Report
	u.upload("POST", "/ai/lint-archive", zip, "entrypoint", "main.main", "language", "python").want(t, 200).decode(t, &report)
	equal(t, "rows", len(report.Results), 6)
	equal(t, "all is sound", report.OK, false)
	for _, row := range report.Results {
		equal(t, row.File+" is sound, with the output "+row.Output, row.OK, row.File[0] == 'm')
		if !row.OK {
			contains(t, row.Output, row.File+":2:")
		}
	}
	u.upload("POST", "/ai/lint-archive", testenv.Zip(t, files{"README.md": ""})).want(t, 400, "has no .py")
	u.upload("POST", "/ai/lint-archive", nil).want(t, 400)
}
