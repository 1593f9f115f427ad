package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/tenon-faas/tenon/internal/auth"
	"github.com/tenon-faas/tenon/internal/auth/gate"
	"github.com/tenon-faas/tenon/internal/router"
)

func (f *flags) calls(queueDepth *int, into *router.Settings) {
	f.count(queueDepth, "queue-depth", 1000, "the most calls that may wait for one function")
	f.size(&into.MaxBody, "max-body", 32<<20, "the largest request body")
	f.count(&into.Clients.Max, "max-connections", 10_000, "the most connections of callers")
	f.duration(&into.Clients.Timeout, "client-timeout", 30*time.Second,
		"how long a caller may stall in sending a request or reading an answer")
	f.functionSeries(&into.FunctionSeries)
	f.proxies(&into.Proxies)
	f.login(&into.Login)
}

func (f *flags) proxies(into *auth.Proxies) {
	ranges := f.StringSlice("trusted-proxies", nil, "the addresses and ranges whose forwarding headers count")
	f.check(func() error {
		for _, text := range *ranges {
			prefix, err := netip.ParsePrefix(strings.TrimSpace(text))
			if addr := auth.ParseAddress(strings.TrimSpace(text)); addr.IsValid() {
				prefix, err = addr.Prefix(addr.BitLen())
			}
			if err != nil {
				return fmt.Errorf("--trusted-proxies holds %q; write addresses, or ranges such as 10.0.0.0/24", text)
			}
			*into = append(*into, prefix)
		}
		return nil
	})
}

func (f *flags) login(into *gate.LoginSettings) {
	f.BoolVar(&into.Enabled, "auth-login", false, "have every public route need a token from Fission's login "+
		"(default: if $AUTH_PASSWORD and $JWT_SIGNING_KEY are set)")
	f.StringVar(&into.Path, "auth-path", "/auth/login", "where that login is")
	f.StringVar(&into.Issuer, "auth-issuer", "fission", "the iss of its tokens")
	f.duration(&into.Expiry, "auth-expiry", 2*time.Minute, "how long they last")
	f.check(func() error {
		into.Username = cmp.Or(os.Getenv("AUTH_USERNAME"), "admin")
		into.Password = os.Getenv("AUTH_PASSWORD")
		into.SigningKey = os.Getenv("JWT_SIGNING_KEY")
		complete := into.Password != "" && into.SigningKey != ""
		if !f.Changed("auth-login") {
			into.Enabled = complete
		}
		if into.Enabled && (!complete || !strings.HasPrefix(into.Path, "/")) {
			return errors.New("--auth-login needs AUTH_PASSWORD and JWT_SIGNING_KEY to be set, " +
				"and an --auth-path that starts with /")
		}
		return nil
	})
}
