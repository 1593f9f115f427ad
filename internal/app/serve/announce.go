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

// exampleMarker is the file in the data directory that says that the example has run.
const exampleMarker = "example-shown"

// announce says that the server is ready: to scripts through the env file, and to people on the standard output.
func (s *server) announce(ctx context.Context) error {
	if err := s.writeEnvFile(); err != nil {
		return err
	}
	l, out := s.listeners, s.cfg.Out
	const addresses = "  router      %s\n  admin       %s\n  console     %s\n  Kubernetes  https://%s\n\n"
	_, _ = fmt.Fprintf(out, "Tenon is serving.\n\n"+addresses,
		urlOf(l.router), urlOf(l.admin), urlOf(l.console), addressOf(l.kube))
	for _, missing := range s.runner.Missing() {
		_, _ = fmt.Fprintf(out, "Warning: %s.\n\n", missing)
	}
	if _, err := os.Stat(s.dir.Path(exampleMarker)); s.cfg.Example && errors.Is(err, fs.ErrNotExist) {
		if err := demo.Run(ctx, s.cluster.Client, urlOf(l.router), out); err != nil {
			_, _ = fmt.Fprintf(out, "The example did not finish: %v\n\n", err)
		} else if err := s.dir.WriteFile(exampleMarker, nil); err != nil {
			return err
		}
	}
	_, _ = fmt.Fprint(out, s.nextSteps(shell.Word(filepath.Join(s.cfg.DataDir, "env"))))
	return nil
}

// writeEnvFile writes the variables that point kubectl, fission and the operator's commands at this server.
func (s *server) writeEnvFile() error {
	l := s.listeners
	// Fission's CLI sends storage no token, but it does send the credentials that the URL holds.
	storageURL := url.URL{Scheme: "http", User: url.UserPassword("operator", s.operatorToken), Host: addressOf(l.admin)}
	return s.dir.WriteEnv([]datadir.Variable{
		{Name: "KUBECONFIG", Value: s.dir.Path("kubeconfig")},
		{Name: "TENON_CONSOLE_URL", Value: urlOf(l.console)},
		{Name: "TENON_ROUTER_URL", Value: urlOf(l.router)},
		{Name: "TENON_ADMIN_URL", Value: urlOf(l.admin)},
		{Name: "TENON_ADMIN_TOKEN", Value: s.operatorToken},
		{Name: "TENON_METRICS_TOKEN", Value: s.metricsToken},
		{Name: "FISSION_ROUTER_URL", Value: urlOf(l.router)},
		{Name: "FISSION_STORAGESVC_URL", Value: storageURL.String()},
		{Name: "FISSION_AUTH_TOKEN", Value: s.operatorToken},
	})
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
