package router

import (
	"net/url"
	"strings"
	"testing"
)

// However a caller encodes a path, the function sees what follows the prefix.
func FuzzPathAfter(f *testing.F) {
	f.Add("/a/b%2Fc?x=1;y", 2)
	f.Add("/%61%2F%25/b", 2)
	f.Add("/é/%zz", 3)
	f.Fuzz(func(t *testing.T, target string, covered int) {
		u, err := url.ParseRequestURI(target)
		if err != nil || covered < 0 || covered > len(u.Path) || !strings.HasPrefix(u.Path[covered:]+"/", "/") {
			return
		}
		rest := pathAfter(u, covered)
		seen, err := url.ParseRequestURI("http://h" + rest.RequestURI())
		if want := u.Path[covered:]; err != nil || (seen.Path != want && want != "") || seen.RawQuery != u.RawQuery {
			t.Fatalf("%q after %d bytes is %q (%v), want the path %q", target, covered, rest.RequestURI(), err, want)
		}
	})
}
