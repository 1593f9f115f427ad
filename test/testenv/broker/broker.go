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

// Message is a message that a broker holds. Its header has canonical names.
type Message struct {
	Body   string
	Header http.Header
}

// Broker is a Kafka or NATS server with the topics in, out and errors.
type Broker interface {
	// Type and Metadata go in a trigger's spec. Addrs are the addresses that the tenant's plan must allow.
	Type() string
	Metadata() map[string]string
	Addrs() []string
	// Send publishes a message. headers alternates names and values.
	Send(topic, body string, headers ...string)
	// Read returns all that a topic holds.
	Read(topic string) []Message
	// Acknowledged returns how many messages of the topic in have been acknowledged by [Group].
	Acknowledged() int
}

// Await returns a topic's messages, once there are at least n.
func Await(t testing.TB, b Broker, topic string, n int) (messages []Message) {
	t.Helper()
	testenv.Eventually(t, func() error {
		messages = b.Read(topic)
		if len(messages) < n {
			return fmt.Errorf("%s has %d messages, want %d", topic, len(messages), n)
		}
		return nil
	})
	return messages
}

// Certificate is a self-signed certificate, which both a server and its clients use.
type Certificate struct {
	PEM, KeyPEM string
	// Server asks each client for this same certificate.
	Server *tls.Config
	Client *tls.Config
}

// NewCertificate returns a Certificate for an IP address.
func NewCertificate(t testing.TB, ip string) Certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testenv.Must(t, err)
	template := &x509.Certificate{
		IPAddresses: []net.IP{net.ParseIP(ip)},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().Add(24 * time.Hour),
	}
	template.Subject.CommonName = "broker"
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	testenv.Must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	testenv.Must(t, err)
	c := Certificate{
		PEM:    string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})),
		KeyPEM: string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})),
	}
	own := []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM([]byte(c.PEM))
	c.Server = &tls.Config{Certificates: own, ClientCAs: pool, ClientAuth: tls.RequireAndVerifyClientCert}
	c.Client = &tls.Config{Certificates: own, RootCAs: pool}
	return c
}
