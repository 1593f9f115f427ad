package dispatch

import (
	"path"
	"strings"
	"testing"
)

func TestIsSpecializePath(t *testing.T) {
	for want, paths := range map[bool][]string{
		true: {
			"/specialize", "/v2/specialize", "specialize", "/V2/SPECIALIZE", "/specialize/", "//v2///specialize", `\v2\specialize`,
			"/a/../specialize",
			"/../v2/./specialize", "/a/..;x/specialize", "/v2;a=b/specialize;c", "/specialize.json", "/specialize/more",
			"/specialize ", "/specialize\n", "/specialize?a", "/specialize#a", "/specialize\x00a",
		},
		false: {"", "/", "/v2", "/specialized", "/specialize-me", "/v2specialize", "/v3/specialize", "/api/specialize",
			"/api/v2/specialize"},
	} {
		for _, requested := range paths {
			if got := isSpecializePath(requested); got != want {
				t.Errorf("isSpecializePath(%q) = %v, want %v", requested, got, want)
			}
		}
	}
}

func FuzzSpecializes(f *testing.F) {
	for _, seed := range []string{
		"/specialize", "/V2//specialize/", "/x/../v2/specialize", "/specialize/x/..", "/;/specialize", "/other",
		"/;/../specialize", "/specialize/;/..", "/v2/ /../specialize", `/a\b/../specialize`, "/v2/..;/../specialize",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, requested string) {
		got, lower := isSpecializePath(requested), strings.ToLower(requested)
		// What the routers of common frameworks make of a path.
		slashed := strings.ReplaceAll(lower, `\`, "/")
		for _, seen := range []string{strings.TrimRight(lower, "/"), path.Clean("/" + lower), path.Clean("/" + slashed)} {
			if (seen == "/specialize" || seen == "/v2/specialize") && !got {
				t.Errorf("%q passes, and a runtime can take it for %s", requested, seen)
			}
		}
		if got && !strings.Contains(lower, "specialize") {
			t.Errorf("%q is kept from the function", requested)
		}
	})
}
