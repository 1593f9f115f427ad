// Package docs checks that a reader can find every page, and follow every link.
package docs

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
)

var (
	checkout = os.DirFS("../..")

	codeBlock   = regexp.MustCompile("(?s)```.*?```")
	link        = regexp.MustCompile(`\]\(([^)]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.+)$`)
	punctuation = regexp.MustCompile(`[^\w -]`)
)

func pages(t *testing.T) []string {
	t.Helper()
	names, err := fs.Glob(checkout, "docs/*/*.md")
	if len(names) == 0 {
		t.Fatalf("there are no pages: %v", err)
	}
	return append(names, "docs/concepts.md")
}

// prose returns a page without its blocks of code.
func prose(t *testing.T, page string) string {
	t.Helper()
	text, err := fs.ReadFile(checkout, page)
	testenv.Must(t, err)
	return codeBlock.ReplaceAllString(string(text), "")
}

// anchors returns those that GitHub gives a page's headings.
func anchors(t *testing.T, page string) (all []string) {
	t.Helper()
	for _, match := range heading.FindAllStringSubmatch(prose(t, page), -1) {
		all = append(all, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return all
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	for _, page := range append(pages(t), "README.md", "CHANGELOG.md", "examples/README.md") {
		for _, match := range link.FindAllStringSubmatch(prose(t, page), -1) {
			if strings.Contains(match[1], "://") {
				continue
			}
			name, anchor, _ := strings.Cut(match[1], "#")
			target := page
			if name != "" {
				target = path.Join(path.Dir(page), name)
			}
			if _, err := fs.Stat(checkout, target); err != nil {
				t.Errorf("%s links to %s: %v", page, match[1], err)
			} else if anchor != "" && !slices.Contains(anchors(t, target), anchor) {
				t.Errorf("%s links to %s, but the anchors there are %v", page, match[1], anchors(t, target))
			}
		}
	}
}

func TestTheREADMEListsEveryPage(t *testing.T) {
	readme := prose(t, "README.md")
	for _, page := range pages(t) {
		if !strings.Contains(readme, "("+page+")") {
			t.Errorf("README.md has no link to %s", page)
		}
	}
}
