package cluster

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/tenon-faas/tenon/internal/base/httpserve"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/pki"
	"github.com/tenon-faas/tenon/internal/console/admin"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// serve answers plain HTTP at address, until stop.
func (p *process) serve(address string, handler http.Handler) (stop func(context.Context), err error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	return httpserve.Serve(listener, handler, p.Log), nil
}

// serveRoles answers over mutual TLS at address, until stop. Only the given roles can connect.
func (p *process) serveRoles(
	address string, handler http.Handler, clients ...pki.Role,
) (stop func(context.Context), err error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	listener = tls.NewListener(listener, p.identity.Server(pki.HTTP, clients...))
	return httpserve.Serve(listener, handler, p.Log), nil
}

// newAdmin returns the routes of status and metrics, which every role has, and the server that guards them. The
// caller adds its own routes to the mux. tenants and plans are nil in storage, which knows of neither.
func (p *process) newAdmin(
	tenants admin.Tenants, plans *tenant.Plans, ready func() error,
) (*http.ServeMux, *admin.Server) {
	status := &admin.Server{
		Tenants: tenants, Plans: plans, Tokens: p.tokens,
		Metrics: p.metrics, MetricsToken: p.metricsToken, Ready: ready,
	}
	mux := http.NewServeMux()
	status.Register(mux)
	return mux, status
}

// serveAdmin answers on the admin listener, until stop.
func (p *process) serveAdmin(handler http.Handler) (stop func(), err error) {
	stopServing, err := p.serve(p.AdminAddr, handler)
	if err != nil {
		return nil, err
	}
	return func() { lifecycle.StopWithin(time.Second, stopServing) }, nil
}

// requireLoopback checks the address of a listener that asks for no credential.
func requireLoopback(flag, address string) error {
	if resolved, err := net.ResolveTCPAddr("tcp", address); err != nil || !resolved.IP.IsLoopback() {
		return fmt.Errorf("%s is %q; whoever reaches it is the operator, so it must be on 127.0.0.1", flag, address)
	}
	return nil
}
