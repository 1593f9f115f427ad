// Package broker starts the brokers that tests of queue triggers need.
package broker

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/test/testenv"
)

// Message is one that a broker holds. Its header has canonical names.
type Message struct {
	Body   string
	Header http.Header
}

// Broker is what both kinds can do. They have the topics in, out and errors.
type Broker interface {
	// Type and Metadata are what a trigger needs, and Addrs what its plan does.
	Type() string
	Metadata() map[string]string
	Addrs() []string
	// Send takes the headers as pairs of a name and a value.
	Send(topic, body string, headers ...string)
	// Read returns all that a topic holds.
	Read(topic string) []Message
	// Acknowledged is how many of the messages of in the trigger of Metadata is done with.
	Acknowledged() int
}

// Await returns a topic's messages, once there are at least n.
func Await(t testing.TB, b Broker, topic string, n int) (messages []Message) {
	t.Helper()
	testenv.Eventually(t, func() error {
		if messages = b.Read(topic); len(messages) < n {
			return fmt.Errorf("%s has %d messages, want %d", topic, len(messages), n)
		}
		return nil
	})
	return messages
}

// Certificate signs itself, for a server and for its clients.
type Certificate struct {
	PEM, KeyPEM string
	// Server asks each client for this same certificate.
	Server *tls.Config
	Client *tls.Config
}

// NewCertificate returns one for an IP address.
func NewCertificate(t testing.TB, ip string) Certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testenv.Must(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.ParseIP(ip)}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour)}
	template.Subject.CommonName = "broker"
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	testenv.Must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	testenv.Must(t, err)
	c := Certificate{
		PEM:    string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})),
		KeyPEM: string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})),
	}
	own, pool := []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}, x509.NewCertPool()
	pool.AppendCertsFromPEM([]byte(c.PEM))
	c.Server = &tls.Config{Certificates: own, ClientCAs: pool, ClientAuth: tls.RequireAndVerifyClientCert}
	c.Client = &tls.Config{Certificates: own, RootCAs: pool}
	return c
}
