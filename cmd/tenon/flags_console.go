package main

import (
	"errors"
	"net/url"
	"strings"

	"github.com/tenon-faas/tenon/internal/auth/identity"
	"github.com/tenon-faas/tenon/internal/console"
)

func (f *flags) console(into *console.Config) {
	f.identity(&into.Identity)
	demo := f.Bool("demo-logins", false,
		"take any text as a login, unverified (default: only with serve --example, on loopback, with no provider)")
	f.StringSliceVar(&into.DemoHosts, "demo-logins-hosts", nil,
		"names beside localhost under which a console on loopback takes those")
	f.StringVar(&into.RouterURL, "router-url", "",
		"where the public reaches the router, for the URLs that tenants are shown")
	f.check(func() error {
		if f.Changed("demo-logins") {
			into.DemoLogins = demo
		}
		u, err := url.Parse(strings.ReplaceAll(into.RouterURL, "{namespace}", "tenant"))
		if into.RouterURL != "" && (err != nil || u.Host == "") {
			return errors.New("--router-url must be a URL, " +
				"such as https://fn.example.com or https://{namespace}.fn.example.com")
		}
		return nil
	})
}

func (f *flags) identity(into **identity.Config) {
	path := f.String("identity-config", "", "the file that sets up identity providers and sign-ups")
	f.check(func() (err error) {
		*into, err = identity.ReadConfig(*path)
		return err
	})
}
