// Package docs checks the manual: the index lists every page, and each link, source path and test that a page names
// exists.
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

const index = "docs/README.md"

var (
	checkout = os.DirFS("../..")

	codeBlock   = regexp.MustCompile("(?s)```.*?```")
	link        = regexp.MustCompile(`\]\(([^)]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.+)$`)
	punctuation = regexp.MustCompile(`[^\w -]`)
	sourcePath  = regexp.MustCompile(`\binternal(/[\w-]+)+(\.go\b)?`)
)

// manualPages returns every page under docs/, at any depth.
func manualPages(t *testing.T) []string {
	t.Helper()
	return filesEndingIn(t, "docs", ".md")
}

// allPages returns the manual's pages and the Markdown files outside docs/.
func allPages(t *testing.T) []string {
	t.Helper()
	return append(manualPages(t), "README.md", "CHANGELOG.md", "examples/README.md", "charts/tenon/README.md")
}

func filesEndingIn(t *testing.T, dir, suffix string) []string {
	t.Helper()
	var names []string
	testenv.Must(t, fs.WalkDir(checkout, dir, func(name string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(name, suffix) {
			names = append(names, name)
		}
		return err
	}))
	if len(names) == 0 {
		t.Fatalf("%s has no file that ends in %s", dir, suffix)
	}
	return names
}

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := fs.ReadFile(checkout, name)
	testenv.Must(t, err)
	return string(text)
}

// prose returns a page without its blocks of code.
func prose(t *testing.T, page string) string {
	t.Helper()
	return codeBlock.ReplaceAllString(read(t, page), "")
}

// anchors returns the anchors that GitHub gives a page's headings.
func anchors(t *testing.T, page string) (all []string) {
	t.Helper()
	for _, match := range heading.FindAllStringSubmatch(prose(t, page), -1) {
		all = append(all, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return all
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	for _, page := range allPages(t) {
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

func TestTheIndexListsEveryPage(t *testing.T) {
	var listed []string
	for _, match := range link.FindAllStringSubmatch(prose(t, index), -1) {
		listed = append(listed, path.Join(path.Dir(index), match[1]))
	}
	for _, page := range manualPages(t) {
		if page != index && !slices.Contains(listed, page) {
			t.Errorf("%s has no link to %s", index, page)
		}
	}
}

func TestEverySourcePathExists(t *testing.T) {
	checked := 0
	for _, page := range allPages(t) {
		for _, name := range sourcePath.FindAllString(read(t, page), -1) {
			checked++
			if _, err := fs.Stat(checkout, name); err != nil {
				t.Errorf("%s names %s, which does not exist", page, name)
			}
		}
	}
	if checked == 0 {
		t.Error("no page names a path under internal/")
	}
}

func TestTheArchitectureDefinesEveryFolder(t *testing.T) {
	folders, err := fs.ReadDir(checkout, "internal")
	testenv.Must(t, err)
	page := prose(t, "docs/contributor/architecture.md")
	_, section, _ := strings.Cut(page, "\n### The folders\n")
	section, _, _ = strings.Cut(section, "\n### ")
	for _, folder := range folders {
		if !strings.Contains(section, "| `internal/"+folder.Name()+"` |") {
			t.Errorf("the table of folders has no row for internal/%s", folder.Name())
		}
	}
}
