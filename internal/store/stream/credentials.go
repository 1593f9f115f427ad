package stream

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
)

// checkURLs checks a list of NATS URLs with commas between them. Its error does not quote them: they may hold a
// password.
func checkURLs(list string) error {
	for entry := range strings.SplitSeq(list, ",") {
		entry = strings.TrimSpace(entry)
		if !strings.Contains(entry, "://") {
			entry = "nats://" + entry
		}
		u, err := url.Parse(entry)
		if err != nil || u.Hostname() == "" || !slices.Contains([]string{"nats", "tls", "ws", "wss"}, u.Scheme) {
			return errors.New("--nats-url must be like nats://host:4222 or tls://host:4222, " +
				"with commas between several")
		}
	}
	return nil
}

// credentials returns the options for the files that dir has. Certificates and
// nats.creds are read again for each connection, so they can be renewed.
func credentials(dir string) ([]nats.Option, error) {
	if dir == "" {
		return nil, nil
	}
	path := func(name string) string { return filepath.Join(dir, name) }
	text := map[string]string{}
	names := []string{"ca.crt", "tls.crt", "tls.key", "nats.creds", "token", "user", "password"}
	for _, name := range names {
		data, err := os.ReadFile(path(name))
		if err == nil {
			text[name] = strings.TrimSpace(strings.TrimPrefix(string(data), "\uFEFF"))
		} else if !errors.Is(err, os.ErrNotExist) {
			return nil, err
		}
	}
	if len(text) == 0 {
		return nil, fmt.Errorf("--nats-credentials-dir is %s, which has none of %s", dir, strings.Join(names, ", "))
	}
	options := []nats.Option{nats.Token(text["token"]), nats.UserInfo(text["user"], text["password"])}
	if text["nats.creds"] != "" {
		options = append(options, nats.UserCredentials(path("nats.creds")))
	}
	var certificate nats.TLSCertHandler
	if text["tls.crt"]+text["tls.key"] != "" {
		certificate = func() (tls.Certificate, error) {
			return tls.X509KeyPair(readPEM(path("tls.crt")), readPEM(path("tls.key")))
		}
	}
	var roots nats.RootCAsHandler
	if text["ca.crt"] != "" {
		roots = func() (*x509.CertPool, error) {
			pool := x509.NewCertPool()
			if !pool.AppendCertsFromPEM(readPEM(path("ca.crt"))) {
				return nil, errors.New("ca.crt holds no certificate in PEM")
			}
			return pool, nil
		}
	}
	if certificate != nil || roots != nil {
		options = append(options, nats.ClientTLSConfig(certificate, roots))
	}
	for _, option := range options {
		if err := option(&nats.Options{}); err != nil {
			return nil, fmt.Errorf("the credentials in %s: %w", dir, err)
		}
	}
	return options, nil
}

// readPEM returns a file without its byte order mark. If that cannot be read it returns nothing, which the parser
// refuses.
func readPEM(path string) []byte {
	data, _ := os.ReadFile(path)
	return bytes.TrimPrefix(data, []byte("\uFEFF"))
}
