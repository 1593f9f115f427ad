package charts

import (
	"slices"
	"strings"
	"testing"
)

func TestTheRouterAndTheConsoleAgreeOnThePublicURL(t *testing.T) {
	const secured = `domain: fn.example.com, ingress: {enabled: true, tls: [{hosts: ["*.fn.example.com"], secretName: tls}]}`
	for values, want := range map[string]string{
		`domain: fn.example.com, ingress: {enabled: true}`: "",
		secured: "--router-url=https://{namespace}.fn.example.com",
		secured + `, console: {routerURL: "https://api.example.com"}`: "--router-url=https://api.example.com",
	} {
		all := render(t, "{"+values+"}")
		for _, role := range []string{"router", "console"} {
			args := pod(t, all, role).Spec.Containers[0].Args
			got := ""
			if at := slices.IndexFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--router-url") }); at >= 0 {
				got = args[at]
			}
			if got != want {
				t.Errorf("with %s, the %s has %q, want %q", values, role, got, want)
			}
		}
	}
}
