package deploy

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/call/route"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const prefix = "/a3f9c1b2d4e6"

func placed(text string) (string, error) {
	var spec fissionv1.HTTPTriggerSpec
	err := (&Changes{Route: text}).applyToTrigger(tenant.Tenant{Name: "fission-a3f9c1b2d4e6f8a1", Console: true}, &spec)
	return RouteOf(&spec), err
}

func TestRoutesGoUnderThePrefix(t *testing.T) {
	for text, want := range map[string]string{
		"hello": "/hello", " /a/b/ ": "/a/b/", "/": "/", "/*": "/*", "api/*": "/api/*",
		"/u/{id:[0-9]+}": "/u/{id:[0-9]+}", "/grüße": "/grüße",
		prefix + "/again": "/again", prefix + "0": prefix + "0", "/router-healthz": "/router-healthz",
	} {
		if got, err := placed(text); err != nil || got != prefix+want {
			t.Errorf("%q became %q (%v), want %q", text, got, err, prefix+want)
		}
	}
}

func FuzzRoute(f *testing.F) {
	for _, text := range []string{"/a/{b}/*", "/../x", prefix + "/..", "{a:.*}", "//"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := placed(text)
		if err != nil || text == "" {
			return
		}
		if again, _ := placed(got); again != got || !strings.HasPrefix(route.Clean(got)+"/", prefix+"/") {
			t.Errorf("%q became %q, and then %q", text, got, again)
		}
	})
}

func TestDerivedNamesAreValid(t *testing.T) {
	for length := range maxObjectName {
		for _, function := range []string{strings.Repeat("a", length+1), strings.Repeat("a-", length/2) + "a"} {
			for _, name := range []string{packageName(function, "digest"), triggerName(function)} {
				if problems := validation.IsDNS1123Label(name); len(problems) > 0 {
					t.Errorf("%s: %s", name, problems)
				}
			}
		}
	}
}
