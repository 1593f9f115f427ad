package dispatch

import (
	"path"
	"slices"
	"strings"
)

// isSpecializePath reports whether a runtime could take a decoded path for /specialize or /v2/specialize, the paths
// on which it loads code. It errs towards true, because the runtimes' HTTP routers variously ignore case, a format
// suffix, path parameters and extra slashes.
func isSpecializePath(requested string) bool {
	segments := strings.FieldsFunc(strings.ToLower(requested), func(r rune) bool { return r == '/' || r == '\\' })
	for i, segment := range segments {
		segment, _, _ = strings.Cut(segment, ";")
		segments[i] = strings.TrimSpace(segment)
	}
	startsWithSpecialize := func(text string) bool {
		rest, ok := strings.CutPrefix(text, "specialize")
		return ok && (rest == "" || strings.ContainsAny(rest[:1], "/.?#\x00"))
	}
	// The HTTP routers do not agree on which segment ".." removes, so any segment could end up first.
	if slices.Contains(segments, "..") {
		return slices.ContainsFunc(segments, startsWithSpecialize)
	}
	cleaned := path.Clean("/" + strings.Join(segments, "/"))
	return startsWithSpecialize(strings.TrimPrefix(cleaned[1:], "v2/"))
}
