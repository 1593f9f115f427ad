package docs

import (
	"io/fs"
	"regexp"
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
)

func TestEachSharedThingNamesATestThatExists(t *testing.T) {
	var tests strings.Builder
	for _, pattern := range []string{"test/e2e/*_test.go", "internal/*/*_test.go", "internal/*/*/*_test.go", "internal/*/*/*/*_test.go"} {
		names, err := fs.Glob(checkout, pattern)
		testenv.Must(t, err)
		for _, name := range names {
			source, err := fs.ReadFile(checkout, name)
			testenv.Must(t, err)
			tests.Write(source)
		}
	}
	_, section, _ := strings.Cut(prose(t, "docs/operator/security.md"), "\n## What tenants share\n")
	section, _, _ = strings.Cut(section, "\n## ")
	rows := regexp.MustCompile(`(?m)^\| (.+?) \|.* \| (\S+) \|$`).FindAllStringSubmatch(section, -1)
	if len(rows) == 0 {
		t.Fatal("docs/operator/security.md lists nothing that tenants share")
	}
	for _, row := range rows {
		thing, test := row[1], strings.Trim(row[2], "`")
		if test != "Test" && !strings.Contains(tests.String(), "func "+test+"(") {
			t.Errorf("%q names the test %s, which does not exist", thing, test)
		}
	}
}
