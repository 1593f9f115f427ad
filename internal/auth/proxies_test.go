package auth_test

import (
	"fmt"
	"net/http"
	"net/netip"
	"testing"

	"github.com/tenon-faas/tenon/internal/auth"
)

func TestOnlyProxiesAreBelieved(t *testing.T) {
	proxies := auth.Proxies{netip.MustParsePrefix("10.0.0.0/24")}
	for _, c := range []struct {
		peer   string
		header []string
		want   string
	}{
		{"203.0.113.9:1", []string{"198.51.100.1"}, "[203.0.113.9]"},
		{"10.0.0.1:1", nil, "[10.0.0.1]"},
		{"10.0.0.1:1", []string{"198.51.100.1, 203.0.113.9"}, "[203.0.113.9 10.0.0.1]"},
		{"[::ffff:10.0.0.1]:1", []string{"10.0.0.7, [2001:db8::1]:5", "10.0.0.2"}, "[2001:db8::1 10.0.0.2 10.0.0.1]"},
		{"10.0.0.1:1", []string{"203.0.113.9, <script>"}, "[10.0.0.1]"},
		{"", []string{"203.0.113.9"}, "[]"},
	} {
		r := &http.Request{RemoteAddr: c.peer, Header: http.Header{"X-Forwarded-For": c.header}}
		if got := fmt.Sprint(proxies.Chain(r)); got != c.want {
			t.Errorf("%s with %q: got %s, want %s", c.peer, c.header, got, c.want)
		}
	}
}
