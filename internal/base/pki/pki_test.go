package pki_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/internal/base/pki"
	"github.com/tenon-faas/tenon/test/testenv"
)

// handshake returns the errors of both ends.
func handshake(t *testing.T, client, server *tls.Config) error {
	t.Helper()
	listener, err := tls.Listen("tcp", "127.0.0.1:0", server)
	testenv.Must(t, err)
	defer listener.Close()
	served := make(chan error, 1)
	go func() {
		conn, err := listener.Accept()
		if err == nil {
			err = conn.(*tls.Conn).Handshake()
			_ = conn.Close()
		}
		served <- err
	}()
	conn, err := net.Dial("tcp", listener.Addr().String())
	testenv.Must(t, err)
	defer conn.Close()
	_, err = io.ReadAll(tls.Client(conn, client))
	return errors.Join(err, <-served)
}

func TestBothEndsAreCheckedForTheirRole(t *testing.T) {
	ca, other := testenv.NewCA(t), testenv.NewCA(t)
	// showing trusts the right CA, whatever it shows.
	showing := func(certificate tls.Certificate) *pki.Identity {
		id, err := pki.New(certificate, ca.PEM)
		testenv.Must(t, err)
		return id
	}
	controller, router, storage := ca.Identity(t, pki.Controller), ca.Identity(t, pki.Router), ca.Identity(t, pki.Storage)
	for _, tt := range []struct {
		name           string
		client, server *pki.Identity
		protocol       string
		want           bool
	}{
		{"the right roles", router, controller, "one", true},
		{"another protocol", router, controller, "two", false},
		{"a client in another role", storage, controller, "one", false},
		{"a client with a wildcard", ca.Identity(t, "*.tenon"), controller, "one", false},
		{"a client of another CA", showing(other.Identity(t, pki.Router).Certificate), controller, "one", false},
		{"a client with no certificate", showing(tls.Certificate{}), controller, "one", false},
		{"a server in another role", router, storage, "one", false},
		{"a server of another CA", router, showing(other.Identity(t, pki.Controller).Certificate), "one", false},
	} {
		err := handshake(t, tt.client.Client(tt.protocol, pki.Controller), tt.server.Server("one", pki.Router))
		if (err == nil) != tt.want {
			t.Errorf("%s: the handshake gave %v", tt.name, err)
		}
	}
	if pki.HasRole(tls.ConnectionState{PeerCertificates: []*x509.Certificate{router.Certificate.Leaf}}, pki.Router) {
		t.Error("a certificate that nobody has verified has a role")
	}
}

func TestLoadSaysWhatIsWrong(t *testing.T) {
	ca, dir := testenv.NewCA(t), t.TempDir()
	certificate := ca.Identity(t, pki.Router).Certificate
	key, err := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
	testenv.Must(t, err)
	write := func(name string, data []byte) { testenv.Must(t, os.WriteFile(filepath.Join(dir, name), data, 0o600)) }
	fails := func(role pki.Role, want string) {
		t.Helper()
		if _, err := pki.Load(dir, role); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Load gave %v, want %q", err, want)
		}
	}
	write("tls.crt", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Leaf.Raw}))
	write("tls.key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	fails(pki.Router, "ca.crt")
	write("ca.crt", []byte("not PEM"))
	fails(pki.Router, "ca.crt holds no certificate")
	write("ca.crt", ca.PEM)
	fails(pki.Controller, "must have the DNS name controller.tenon")

	id, err := pki.Load(dir, pki.Router)
	testenv.Must(t, err)
	testenv.Must(t, handshake(t, id.Client("one", pki.Controller), ca.Identity(t, pki.Controller).Server("one", pki.Router)))
}
