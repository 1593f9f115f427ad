package serve

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	"github.com/tenon-faas/tenon/internal/app/demo"
	"github.com/tenon-faas/tenon/internal/base/datadir"
	"github.com/tenon-faas/tenon/internal/base/shell"
)

// exampleMarker is the file that says the example has been shown.
const exampleMarker = "example-shown"

// announce tells scripts, through the env file, and people that the server is ready.
func (s *server) announce(ctx context.Context, r *roles) error {
	l, out := s.listeners, s.cfg.Out
	// Fission's CLI sends storage no credential, but it does send what the URL holds.
	storageURL := url.URL{Scheme: "http", User: url.UserPassword("operator", s.token), Host: addressOf(l.admin)}
	err := s.dir.WriteEnv([]datadir.Variable{
		{Name: "KUBECONFIG", Value: s.dir.Path("kubeconfig")},
		{Name: "TENON_CONSOLE_URL", Value: urlOf(l.console)},
		{Name: "TENON_ROUTER_URL", Value: urlOf(l.router)},
		{Name: "TENON_ADMIN_URL", Value: urlOf(l.admin)},
		{Name: "TENON_ADMIN_TOKEN", Value: s.token},
		{Name: "TENON_METRICS_TOKEN", Value: s.metricsToken},
		{Name: "FISSION_ROUTER_URL", Value: urlOf(l.router)},
		{Name: "FISSION_STORAGESVC_URL", Value: storageURL.String()},
		{Name: "FISSION_AUTH_TOKEN", Value: s.token},
	})
	if err != nil {
		return err
	}
	_, _ = fmt.Fprintf(out, "Tenon is serving.\n\n  router      %s\n  admin       %s\n  console     %s\n  Kubernetes  https://%s\n\n",
		urlOf(l.router), urlOf(l.admin), urlOf(l.console), addressOf(l.kube))
	for _, missing := range s.runner.Missing() {
		_, _ = fmt.Fprintf(out, "Warning: %s.\n\n", missing)
	}
	if _, err := os.Stat(s.dir.Path(exampleMarker)); s.cfg.Example && errors.Is(err, fs.ErrNotExist) {
		if err := demo.Run(ctx, r.cluster.Client, urlOf(l.router), out); err != nil {
			_, _ = fmt.Fprintf(out, "The example did not finish: %v\n\n", err)
		} else if err := s.dir.WriteFile(exampleMarker, nil); err != nil {
			return err
		}
	}
	_, _ = fmt.Fprint(out, s.nextSteps(shell.Word(filepath.Join(s.cfg.DataDir, "env"))))
	return nil
}

func (s *server) nextSteps(envFile string) string {
	tenon := shell.Word(os.Args[0])
	login := tenon + " login --url " + urlOf(s.listeners.console)
	notice := ""
	switch {
	case s.cfg.Console.Demo(s.listeners.console.Addr()):
		login += " --token my-demo-login"
		notice = "Demo logins are on: whoever reaches the console, also through a proxy, can run code.\n\n"
	case len(s.cfg.Console.Identity.Providers) == 0:
		notice = "Nobody can sign up yet. Start with --identity-config, or to try Tenon out, with --demo-logins.\n\n"
	}
	return notice + `To write a first function, open ` + urlOf(s.listeners.console) + ` in a browser.

To deploy one from another terminal:

  ` + login + `
  ` + tenon + ` deploy examples/hello/hello.go
  ` + tenon + ` invoke hello

To add a tenant by its label:

  source ` + envFile + `
  kubectl create namespace acme
  kubectl label namespace acme fission.io/managed=true
  kubectl apply -n acme -f examples/hello/
  curl $TENON_ROUTER_URL/hello

`
}
