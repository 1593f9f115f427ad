package queue

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
)

// tlsWanted reports whether the key tls asks for TLS. If the key is not set and implied is, then
// any certificate turns TLS on.
func (k *keys) tlsWanted(implied bool) bool {
	switch k.choice("tls", "enable", "disable", "disabled", "true", "false") {
	case "enable", "true":
		return true
	case "":
		return implied && k.ca()+k.certificate() != ""
	}
	return false
}

// Each of these accepts three names: KEDA's, that of a Secret of the type tls, and that of Fission's chart.
func (k *keys) ca() string          { return k.text("ca", "ca.crt", "caCert") }
func (k *keys) certificate() string { return k.text("cert", "tls.crt", "userCert") }
func (k *keys) privateKey() string  { return k.text("key", "tls.key", "userKey") }

func (k *keys) tlsConfig() *tls.Config {
	config := &tls.Config{InsecureSkipVerify: k.boolean("unsafeSsl", "insecureSkipVerify")}
	if ca := k.ca(); ca != "" {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(ca)) {
			k.fail("ca holds no certificate in PEM")
		}
	}
	if certificate, key := k.certificate(), k.privateKey(); certificate+key != "" {
		pair, err := tls.X509KeyPair([]byte(certificate), []byte(key))
		if err != nil {
			k.fail("cert and key must be a certificate and its key in PEM, with no password: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config
}

// startTLS does the client's TLS handshake on conn. It closes conn if the handshake fails.
func startTLS(ctx context.Context, conn net.Conn, config *tls.Config, address string) (net.Conn, error) {
	config = config.Clone()
	config.ServerName, _, _ = net.SplitHostPort(address)
	client := tls.Client(conn, config)
	if err := client.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, problemf("TLSFailed",
			"TLS with %s failed: %v. Check the keys tls, ca, cert and key; unsafeSsl: true takes any certificate.",
			address, err)
	}
	return client, nil
}
