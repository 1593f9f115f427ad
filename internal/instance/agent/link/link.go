// Package link is the protocol between an agent and its clients, the controller and the routers.
//
// Both ends authenticate by TLS. The client's certificate comes from the installation's CA. Each agent has a key of its
// own, which the client pins, so a pod that has taken over another's address receives nothing.
//
// The controller makes one request on each connection, in JSON (control.go). A router keeps its connections, and sends
// calls in frames (calls.go).
//
// Pods outlive upgrades, so the two ends may be of different releases. The JSON is encoded by the Go names of the
// fields, which therefore must not change.
package link

import (
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"errors"
	"net"
	"time"

	"github.com/tenon-faas/tenon/internal/base/pki"
	"github.com/tenon-faas/tenon/internal/base/socket"
)

// Protocol is the protocol's name in ALPN. Later releases can add to its meaning, but not change it.
const Protocol = "tenon-agent/1"

// HookPort is where an agent answers the kubelet, in plain HTTP.
const HookPort = 9877

const (
	// dialTimeout covers the handshake too.
	dialTimeout = 5 * time.Second
	// firstConnectTimeout limits the first attempt to connect. It doubles with each further attempt.
	firstConnectTimeout = 50 * time.Millisecond
)

// These times apply to an instance that is replaced or stopped for being idle, in a pod and in a sandbox alike.
const (
	// BackgroundGrace is how long the instance keeps running after its last call, so that background work can finish.
	// Then its program gets SIGTERM.
	BackgroundGrace = time.Second
	// StopGrace is how long after SIGTERM the program is killed.
	StopGrace = 5 * time.Second
)

// ErrImpostor means that the peer does not have the expected agent's key.
var ErrImpostor = errors.New("the address belongs to another instance")

// Endpoint is an agent's address and identity.
type Endpoint struct {
	// ID is its pod's UID, or the UUID of an instance in a worker.
	ID      string
	Address string
	Key     ed25519.PublicKey
}

func (e Endpoint) dial(ctx context.Context, id *pki.Identity) (*tls.Conn, error) {
	config := &tls.Config{
		Certificates: []tls.Certificate{id.Certificate}, MinVersion: tls.VersionTLS13,
		NextProtos: []string{Protocol}, CurvePreferences: []tls.CurveID{tls.X25519},
		ServerName:         e.ID, // by which a worker picks the instance
		InsecureSkipVerify: true, // the key is pinned instead
		VerifyConnection: func(state tls.ConnectionState) error {
			if !e.Key.Equal(state.PeerCertificates[0].PublicKey) {
				return ErrImpostor
			}
			return nil
		},
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	raw, err := connect(ctx, e.Address)
	if err != nil {
		return nil, err
	}
	conn := tls.Client(socket.Direct(raw), config)
	if err := conn.HandshakeContext(ctx); err != nil {
		_ = raw.Close()
		return nil, err
	}
	return conn, nil
}

// connect dials address, and retries sooner than TCP's one second. The first packet to a new pod is often dropped while
// the network's rules catch up.
func connect(ctx context.Context, address string) (net.Conn, error) {
	for dialer := (net.Dialer{Timeout: firstConnectTimeout}); ; dialer.Timeout *= 2 {
		conn, err := dialer.DialContext(ctx, "tcp", address)
		if failure, ok := errors.AsType[net.Error](err); !ok || !failure.Timeout() || ctx.Err() != nil {
			return conn, err
		}
	}
}
