package docs

import (
	"regexp"
	"strings"
	"testing"
)

func TestEachSharedThingNamesATestThatExists(t *testing.T) {
	var tests strings.Builder
	for _, dir := range []string{"internal", "test"} {
		for _, name := range filesEndingIn(t, dir, "_test.go") {
			tests.WriteString(read(t, name))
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
