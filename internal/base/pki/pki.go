// Package pki is how the roles of one installation know each other: mutual TLS
// from one CA, with the role as the certificate's DNS name.
package pki

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// Role is the DNS name in a role's certificate.
type Role string

// The roles.
const (
	Controller Role = "controller.tenon"
	Router     Role = "router.tenon"
	Storage    Role = "storage.tenon"
	Console    Role = "console.tenon"
)

// HTTP is the ALPN protocol of the connections between roles that carry HTTP.
const HTTP = "http/1.1"

// Identity is one role's certificate, and the CA that it trusts.
type Identity struct {
	Certificate tls.Certificate
	// CA is in PEM.
	CA    []byte
	roots *x509.CertPool
}

// Load reads ca.crt, tls.crt and tls.key from dir, and checks that the certificate is the role's.
func Load(dir string, role Role) (*Identity, error) {
	var files [3][]byte
	for i, name := range []string{"ca.crt", "tls.crt", "tls.key"} {
		data, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			return nil, err
		}
		files[i] = bytes.TrimPrefix(data, []byte("\uFEFF"))
	}
	certificate, err := tls.X509KeyPair(files[1], files[2])
	if err != nil {
		return nil, fmt.Errorf("tls.crt and tls.key: %w", err)
	}
	id, err := New(certificate, files[0])
	if err != nil {
		return nil, err
	}
	if err := certificate.Leaf.VerifyHostname(string(role)); err != nil {
		return nil, fmt.Errorf("tls.crt must have the DNS name %s: %w", role, err)
	}
	return id, nil
}

// New returns the identity that presents certificate and trusts ca, which is in PEM.
func New(certificate tls.Certificate, ca []byte) (*Identity, error) {
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(ca) {
		return nil, errors.New("ca.crt holds no certificate in PEM")
	}
	return &Identity{Certificate: certificate, CA: ca, roots: roots}, nil
}

func (id *Identity) config(protocol string) *tls.Config {
	return &tls.Config{
		Certificates: []tls.Certificate{id.Certificate}, MinVersion: tls.VersionTLS13,
		NextProtos: []string{protocol}, SessionTicketsDisabled: true,
	}
}

// Server returns the configuration of a listener that admits only the given roles.
func (id *Identity) Server(protocol string, clients ...Role) *tls.Config {
	config := id.config(protocol)
	config.ClientAuth = tls.RequireAndVerifyClientCert
	config.ClientCAs = id.roots
	config.VerifyConnection = func(state tls.ConnectionState) error {
		if !slices.ContainsFunc(clients, func(role Role) bool { return HasRole(state, role) }) {
			return fmt.Errorf("the client is none of %v", clients)
		}
		return nil
	}
	return config
}

// Client returns the configuration of a client that accepts only the given role as its server.
func (id *Identity) Client(protocol string, server Role) *tls.Config {
	config := id.config(protocol)
	config.RootCAs = id.roots
	config.ServerName = string(server)
	return config
}

// HasRole reports whether the other end of a verified connection has the role.
func HasRole(state tls.ConnectionState, role Role) bool {
	return len(state.VerifiedChains) > 0 && slices.Contains(state.PeerCertificates[0].DNSNames, string(role))
}
