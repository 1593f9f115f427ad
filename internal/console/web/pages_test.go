package web

import (
	"io/fs"
	"regexp"
	"strings"
	"testing"
)

// eachTag visits the opening tags in the templates that match a pattern.
func eachTag(t *testing.T, pattern string, visit func(file, tag string)) {
	t.Helper()
	files, _ := fs.Glob(pages, "pages/*.html")
	found := 0
	for _, file := range files {
		text, _ := pages.ReadFile(file)
		for _, tag := range regexp.MustCompile(pattern).FindAllString(string(text), -1) {
			visit(file, tag)
			found++
		}
	}
	if found == 0 {
		t.Errorf("no template has %s", pattern)
	}
}

func TestNoFormFallsBackToGET(t *testing.T) {
	eachTag(t, `<form\b[^>]*>`, func(file, tag string) {
		has := func(attribute string) bool { return strings.Contains(tag, " "+attribute) }
		search := has(`method="get"`) && has(`role="search"`)
		if !search && !has(`method="post"`) && !has(`method="dialog"`) {
			t.Errorf(`%s: %s would put its fields in the address; give it method="dialog"`, file, tag)
		}
	})
}

func TestLinksToDataNameTheirView(t *testing.T) {
	eachTag(t, `<a\b[^>]* href="/console/ui/[^>]*>`, func(file, tag string) {
		if !strings.Contains(tag, "view={{$.View}}") {
			t.Errorf("%s: %s would be refused as out of date; add view={{$.View}} to its address", file, tag)
		}
	})
}
