package console

import (
	"net"
	"testing"

	"github.com/tenon-faas/tenon/internal/auth/identity"
)

func TestWhenDemoLoginsAreOn(t *testing.T) {
	none, provider := &identity.Config{}, &identity.Config{Providers: []identity.Provider{{Name: "prod"}}}
	for _, tt := range []struct {
		name    string
		config  Config
		address string
		want    bool
	}{
		{"on loopback", Config{Identity: none}, "127.0.0.1", false},
		{"with --example", Config{Identity: none, Example: true}, "127.0.0.1", true},
		{"with --example, on every address", Config{Identity: none, Example: true}, "0.0.0.0", false},
		{"with --example and a provider", Config{Identity: provider, Example: true}, "127.0.0.1", false},
		{"with --example, but turned off", Config{Identity: none, Example: true, DemoLogins: new(false)}, "::1", false},
		{"turned on", Config{Identity: provider, DemoLogins: new(true)}, "0.0.0.0", true},
	} {
		if got := tt.config.Demo(&net.TCPAddr{IP: net.ParseIP(tt.address)}); got != tt.want {
			t.Errorf("%s: demo logins are %t", tt.name, got)
		}
	}
}
