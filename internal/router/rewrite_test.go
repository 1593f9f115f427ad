package router

import (
	"net/url"
	"strings"
	"testing"
)

// However a caller encodes a path, the function sees what follows the prefix.
func FuzzStripPath(f *testing.F) {
	f.Add("/a/b%2Fc?x=1;y", 2)
	f.Add("/%61%2F%25/b", 2)
	f.Add("/é/%zz", 3)
	f.Fuzz(func(t *testing.T, target string, strip int) {
		u, err := url.ParseRequestURI(target)
		if err != nil || strip < 0 || strip > len(u.Path) || !strings.HasPrefix(u.Path[strip:]+"/", "/") {
			return
		}
		rest := stripPath(u, strip)
		seen, err := url.ParseRequestURI("http://h" + rest.RequestURI())
		if want := u.Path[strip:]; err != nil || (seen.Path != want && want != "") || seen.RawQuery != u.RawQuery {
			t.Fatalf("%q after %d bytes is %q (%v), want the path %q", target, strip, rest.RequestURI(), err, want)
		}
	})
}
