// Package cluster wires the processes of a cluster: `tenon controller`, `router`, `console` and `storage`.
package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tenon-faas/tenon/internal/auth"
	"github.com/tenon-faas/tenon/internal/base/httpserve"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/pki"
	"github.com/tenon-faas/tenon/internal/console/admin"
)

// minSecret is the least length of the token and the key.
const minSecret = 32

// Common is what every role is given.
type Common struct {
	AdminAddr string
	// CredentialsDir holds ca.crt, tls.crt, tls.key, admin-token, perhaps metrics-token and,
	// for the controller and router, key.
	CredentialsDir string
	// Namespace and Pod are the role's own.
	Namespace, Pod string
	Log            *slog.Logger
}

// process is what every role has.
type process struct {
	*Common
	identity   *pki.Identity
	key, token string
	// metricsToken is blank if the operator's own Secret has none.
	metricsToken string
	tokens       *auth.Tokens
	metrics      *prometheus.Registry
	ready        readiness
	// plans is nil in a role that needs none.
	plans *planMaps
}

func (c *Common) open(role pki.Role) (*process, error) {
	p := &process{Common: c, metrics: admin.NewRegistry()}
	p.ready.waitFor("starting")
	identity, err := pki.Load(c.CredentialsDir, role)
	token, tokenErr := c.secret("admin-token", auth.OperatorPrefix)
	metricsToken, metricsErr := c.secret("metrics-token", auth.MetricsPrefix)
	if errors.Is(metricsErr, fs.ErrNotExist) {
		metricsErr = nil
	}
	p.metricsToken = metricsToken
	if err = errors.Join(err, tokenErr, metricsErr); err == nil && (role == pki.Controller || role == pki.Router) {
		p.key, err = c.secret("key", "")
	}
	if err != nil {
		return nil, fmt.Errorf("%w\nThe Helm chart provides the credentials; to run without a cluster, use tenon serve", err)
	}
	p.identity, p.token, p.tokens = identity, token, auth.NewTokens(token, p.key)
	return p, nil
}

func (c *Common) secret(name, prefix string) (string, error) {
	path := filepath.Join(c.CredentialsDir, name)
	data, err := os.ReadFile(path)
	text := strings.TrimSpace(strings.TrimPrefix(string(data), "\uFEFF"))
	if err == nil && (len(text) < minSecret || !strings.HasPrefix(text, prefix)) {
		err = fmt.Errorf("%s must have at least %d characters, and start with %q", path, minSecret, prefix)
	}
	return text, err
}

// apiConfig has no limit of the client's own: the API server's fairness rules do that better.
func (p *process) apiConfig() (*rest.Config, error) {
	if p.Namespace == "" || p.Pod == "" {
		return nil, errors.New("POD_NAMESPACE and POD_NAME must be set")
	}
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG")) // with none, the pod's own
	if err != nil {
		return nil, err
	}
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	return config, nil
}

// serve listens until stop.
func (p *process) serve(address string, handler http.Handler) (stop func(context.Context), err error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	return httpserve.Serve(listener, handler, p.Log), nil
}

// serveRoles is serve over mutual TLS, for the given roles only.
func (p *process) serveRoles(address string, handler http.Handler, clients ...pki.Role) (stop func(context.Context), err error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	return httpserve.Serve(tls.NewListener(listener, p.identity.Server(pki.HTTP, clients...)), handler, p.Log), nil
}

// serveAdmin answers on the admin listener until stop. tenants may be nil; more adds routes.
func (p *process) serveAdmin(tenants admin.Tenants, more func(*http.ServeMux, *admin.Server)) (stop func(), err error) {
	status := &admin.Server{Tenants: tenants, Tokens: p.tokens, Metrics: p.metrics, Ready: p.ready.check}
	status.MetricsToken = p.metricsToken
	if p.plans != nil {
		status.Plans = p.plans.plans
	}
	mux := http.NewServeMux()
	status.Register(mux)
	more(mux, status)
	stopServing, err := p.serve(p.AdminAddr, mux)
	return func() { stopWithin(time.Second, stopServing) }, err
}

func stopWithin(grace time.Duration, stops ...func(context.Context)) {
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	for _, stop := range stops {
		stop(ctx)
	}
}

// onLoopback refuses any other address for a listener that asks for no credential.
func onLoopback(flag, address string) error {
	if resolved, err := net.ResolveTCPAddr("tcp", address); err != nil || !resolved.IP.IsLoopback() {
		return fmt.Errorf("%s is %q; whoever reaches it is the operator, so it must be on 127.0.0.1", flag, address)
	}
	return nil
}

// poll returns once done is true, or ctx has ended.
func poll(ctx context.Context, every time.Duration, done func() bool) error {
	for !done() {
		if !lifecycle.Sleep(ctx, every) {
			return ctx.Err()
		}
	}
	return nil
}
