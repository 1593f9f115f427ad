// Package link is the protocol between an agent and the roles that use it.
//
// Both ends prove who they are by TLS. The role's certificate comes from the
// installation's CA. The agent's key is its pod's alone, and whoever dials says
// which key it expects, so a reused address gets not a byte.
//
// The controller makes one request on each connection, in JSON (control.go).
// A router keeps its connections, and sends calls in frames (calls.go).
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

// Protocol is the name in ALPN. Pods outlive upgrades, so what it means can only be added to.
const Protocol = "tenon-agent/1"

// The ports of an agent.
const (
	// HookPort answers the kubelet, in plain HTTP.
	HookPort = 9877
)

const (
	// dialTimeout covers the handshake too.
	dialTimeout  = 5 * time.Second
	firstConnect = 50 * time.Millisecond
)

// How an instance ends that is replaced or reaped, in a pod and in a sandbox alike.
const (
	// Linger is how long it runs on undisturbed after its last call. Then its program gets SIGTERM.
	Linger = time.Second
	// StopGrace is how long after that signal it is killed.
	StopGrace = 5 * time.Second
)

// ErrImpostor means that another than the expected agent answered.
var ErrImpostor = errors.New("the address belongs to another instance")

// Endpoint is where an agent is, and how it is known.
type Endpoint struct {
	// ID is its pod's UID.
	ID      string
	Address string
	Key     ed25519.PublicKey
}

func (e Endpoint) dial(ctx context.Context, id *pki.Identity) (*tls.Conn, error) {
	config := &tls.Config{
		Certificates: []tls.Certificate{id.Certificate}, MinVersion: tls.VersionTLS13,
		NextProtos: []string{Protocol}, CurvePreferences: []tls.CurveID{tls.X25519},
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

// connect tries again sooner than TCP's one second. The first packet to a new pod
// is often dropped, while the network's rules catch up.
func connect(ctx context.Context, address string) (net.Conn, error) {
	for dialer := (net.Dialer{Timeout: firstConnect}); ; dialer.Timeout *= 2 {
		conn, err := dialer.DialContext(ctx, "tcp", address)
		if failure, ok := errors.AsType[net.Error](err); !ok || !failure.Timeout() || ctx.Err() != nil {
			return conn, err
		}
	}
}
