package route

import (
	"net/url"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation"
)

const someTenant = "fission-a3f9c1b2d4e6f8a1"

func FuzzFunctionLabel(f *testing.F) {
	long := strings.Repeat("a", 56)
	hashed := FunctionLabel(someTenant, long+"b")
	f.Add("hello", "fission")
	f.Add(long+"b", long+"c")
	f.Add(long+"b", hashed[:len(hashed)-suffixLength]) // a name chosen to be another's short form
	f.Add(long[:maxPlainName], long[:maxPlainName+1])
	f.Add("xn--pple-43d", "a.b")
	f.Add("a-b", "a.b")
	f.Fuzz(func(t *testing.T, a, b string) {
		if len(validation.IsDNS1123Subdomain(a))+len(validation.IsDNS1123Subdomain(b)) > 0 {
			return
		}
		label := FunctionLabel(someTenant, a)
		if problems := validation.IsDNS1123Label(label); len(problems) > 0 || label[2:4] == "--" {
			t.Errorf("%q gets %q: %v", a, label, problems)
		}
		if !IsFunctionLabel(label) || FunctionNamespace(label) != someTenant {
			t.Errorf("%q is not read back as a function's label in %s", label, someTenant)
		}
		if a != b && label == FunctionLabel(someTenant, b) {
			t.Errorf("%q and %q both get %q", a, b, label)
		}
	})
}

func TestATenantsOwnHostIsNoFunctions(t *testing.T) {
	for _, label := range []string{someTenant, "acme", "ci-a3f9c1b2d4e6f8a1", "-fna3f9c1b2d4e6f8a1", "a-fna3f9c1b2d4e6f8ag"} {
		if IsFunctionLabel(label) {
			t.Errorf("%q is taken for a function's label", label)
		}
	}
}

// However a path is encoded, it is routed by the segments that the caller wrote, and passed on with those.
func FuzzPathOf(f *testing.F) {
	for _, seed := range []string{"/team/R%2FD", "/a/%2e%2E/b", "/a%2fb/é|", "/a/.%2F..", "/%25%32F/%ff", `/a\b%2F`, "/a/../%2F"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, target string) {
		u, err := url.ParseRequestURI(target)
		if err != nil || !strings.HasPrefix(target, "/") {
			return
		}
		written, _, _ := strings.Cut(target, "?")
		NormalizeEncoding(u)
		path, slashes := PathOf(u), strings.Count(written, "/")
		if len(path) != len(u.Path) || strings.Count(path, "/") != slashes || strings.Count(u.EscapedPath(), "/") != slashes {
			t.Errorf("%q is routed as %q, and passed on as %q", target, path, u.EscapedPath())
		}
		if (Clean(path) == path) != (Clean(written) == written) {
			t.Errorf("%q and %q are not equally clean", written, path)
		}
	})
}
