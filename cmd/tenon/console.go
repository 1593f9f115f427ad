package main

import (
	"errors"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenon-faas/tenon/internal/app/cluster"
	"github.com/tenon-faas/tenon/internal/auth/identity"
	"github.com/tenon-faas/tenon/internal/console"
)

func newConsoleCommand() *cobra.Command {
	cfg := &cluster.Console{}
	cmd, f := newRoleCommand("console", "Serve the web console and the tenants' API of a cluster", &cfg.Common, cfg.Run)
	f.StringVar(&cfg.ConsoleAddr, "console-addr", ":8080", "the console's address")
	f.StringVar(&cfg.RouterAddr, "router-addr", "tenon-router-calls:8443", "where the routers are")
	f.StringVar(&cfg.ControllerAddr, "controller-addr", "tenon-controller:8444", "where the controllers are")
	f.StringVar(&cfg.StorageAddr, "storage-addr", "storagesvc:8443", "where storage is")
	f.StringVar(&cfg.StreamAddr, "stream-addr", "storagesvc:4222", "where storage's JetStream is")
	f.StringVar(&cfg.ScratchDir, "scratch-dir", os.TempDir(), "where uploads wait")
	f.console(&cfg.Config)
	f.plans(&cfg.Policy, new(time.Duration))
	f.proxies(&cfg.Proxies)
	f.domain(&cfg.Domain)
	f.listed(&cfg.Policy)
	f.size(&cfg.MaxMemory, "max-instance-memory", 4<<30, "the highest memory limit that a function can set")
	f.streams(&cfg.Streams)
	f.logs(&cfg.Logs)
	f.shutdown(&cfg.ShutdownDelay, &cfg.ShutdownGrace)
	return cmd
}

func (f *flags) console(into *console.Config) {
	f.identity(&into.Identity)
	demo := f.Bool("demo-logins", false, "take any text as a login, unverified (default: only with serve --example, on loopback, with no provider)")
	f.StringSliceVar(&into.DemoHosts, "demo-logins-hosts", nil, "names beside localhost under which a console on loopback takes those")
	f.StringVar(&into.RouterURL, "router-url", "", "where the public reaches the router, for the URLs that tenants are shown")
	f.check(func() error {
		if f.Changed("demo-logins") {
			into.DemoLogins = demo
		}
		if u, err := url.Parse(strings.ReplaceAll(into.RouterURL, "{namespace}", "tenant")); into.RouterURL != "" && (err != nil || u.Host == "") {
			return errors.New("--router-url must be a URL, such as https://fn.example.com or https://{namespace}.fn.example.com")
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
