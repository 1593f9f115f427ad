package worker

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/pki"
	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
)

const (
	// dialTimeout is short, since TCP backs off ever longer once its first packets are lost.
	dialTimeout = 2 * time.Second
	// askTimeout bounds a handshake, and a request that a worker answers at once.
	askTimeout = 5 * time.Second
	// maxAnswer and maxHeader bound the answer to one request, in bytes.
	maxAnswer = 256 << 10
	maxHeader = 16 << 10
)

var (
	errImpostor     = errors.New("the address does not answer with the workers' key")
	errDisconnected = errors.New("the controller has no connection to the worker")
)

// newTransport returns a transport that shows the controller's certificate, and accepts only the given key.
func newTransport(id *pki.Identity, key ed25519.PublicKey, dial dialFunc) *http.Transport {
	var protocols http.Protocols
	protocols.SetHTTP2(true)
	return &http.Transport{
		DialContext:            dial,
		Protocols:              &protocols,
		TLSHandshakeTimeout:    askTimeout,
		MaxResponseHeaderBytes: maxHeader,
		DisableCompression:     true,
		TLSClientConfig: &tls.Config{
			Certificates:       []tls.Certificate{id.Certificate},
			MinVersion:         tls.VersionTLS13,
			NextProtos:         []string{wire.Protocol},
			InsecureSkipVerify: true, // the key is pinned instead
			VerifyConnection: func(state tls.ConnectionState) error {
				if !key.Equal(state.PeerCertificates[0].PublicKey) {
					return errImpostor
				}
				return nil
			},
		},
	}
}

// client makes requests on one connection to a worker. It never connects again, and never repeats a request.
type client struct {
	conn    *http.ClientConn
	address string
	pod     types.UID
}

// refusal is a worker's answer to a request that has failed. Any other error means that no answer has come.
type refusal struct{ wire.Failure }

func (r *refusal) Error() string { return r.Message }

// do sends the request of one of wire's patterns, with id in place of the pattern's wildcard. The caller must close the
// body of the answer.
func (c *client) do(ctx context.Context, pattern, id string, body io.Reader) (*http.Response, error) {
	method, path, _ := strings.Cut(pattern, " ")
	if before, wildcard, found := strings.Cut(path, "{"); found {
		_, after, _ := strings.Cut(wildcard, "}")
		path = before + id + after
	}
	request, err := http.NewRequestWithContext(ctx, method, "https://"+c.address+path, body)
	if err != nil {
		return nil, err
	}
	request.Header.Set(wire.PodHeader, string(c.pod))
	response, err := c.conn.RoundTrip(request)
	if err != nil || response.StatusCode/100 == 2 {
		return response, err
	}
	defer response.Body.Close()
	return nil, readRefusal(response)
}

func readRefusal(response *http.Response) *refusal {
	r := &refusal{}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxAnswer)).Decode(&r.Failure); err != nil {
		r.Failure = wire.Failure{}
	}
	if r.Message == "" {
		r.Message = fmt.Sprintf("the worker answered with the status %d", response.StatusCode)
	}
	r.Message = cut(r.Message, maxDetail)
	r.Why = checkedReason(r.Why)
	return r
}

// ask sends in as JSON, and decodes the answer into out. Either may be nil.
func (c *client) ask(ctx context.Context, pattern, id string, in, out any) error {
	var body io.Reader
	if in != nil {
		body = jsonLine(in)
	}
	response, err := c.do(ctx, pattern, id, body)
	if err != nil {
		return err
	}
	return readAnswer(response, out)
}

// readAnswer closes the body. It reads to the end, since closing sooner would reset the stream.
func readAnswer(response *http.Response, out any) error {
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	if err != nil || out == nil {
		return err
	}
	return json.Unmarshal(answer, out)
}

// jsonLine encodes a value that is plain data.
func jsonLine(value any) io.Reader {
	encoded, _ := json.Marshal(value)
	return bytes.NewReader(append(encoded, '\n'))
}
