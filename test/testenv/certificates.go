package testenv

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/base/pki"
)

// CA is the certificate authority of one installation.
type CA struct {
	// PEM is its certificate.
	PEM []byte
	own tls.Certificate
}

// NewCA returns a CA with a new key. All test CAs have the same name, so only their keys tell them apart.
func NewCA(t testing.TB) *CA {
	t.Helper()
	own := issue(t, &x509.Certificate{
		Subject: pkix.Name{CommonName: "tenon"}, IsCA: true,
		BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil)
	return &CA{PEM: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: own.Leaf.Raw}), own: own}
}

// Identity issues a role's certificate.
func (ca *CA) Identity(t testing.TB, role pki.Role) *pki.Identity {
	t.Helper()
	id, err := pki.New(issue(t, &x509.Certificate{DNSNames: []string{string(role)}}, &ca.own), ca.PEM)
	Must(t, err)
	return id
}

// issue creates a certificate that parent signs, or a self-signed one if parent is nil.
func issue(t testing.TB, template *x509.Certificate, parent *tls.Certificate) tls.Certificate {
	t.Helper()
	public, key, err := ed25519.GenerateKey(nil)
	Must(t, err)
	if parent == nil {
		parent = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	der, err := x509.CreateCertificate(rand.Reader, template, parent.Leaf, public, parent.PrivateKey)
	Must(t, err)
	leaf, err := x509.ParseCertificate(der)
	Must(t, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}
