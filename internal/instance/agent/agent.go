// Package agent stands in front of the runtime in each pod. It takes code once,
// from the controller, and admits the calls of all routers.
//
// It has a container of its own, so a function can neither read its key nor get
// past its count, and an agent outlives a runtime that runs out of memory.
package agent

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"math/big"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenon-faas/tenon/internal/base/pki"
	"github.com/tenon-faas/tenon/internal/base/socket"
	"github.com/tenon-faas/tenon/internal/instance/agent/link"
)

const (
	handshakeTimeout = 10 * time.Second
	// linger is the time for a call that crosses the agent's last word to be refused.
	linger = 100 * time.Millisecond
	// closingTime is how long after its connections the listener of a process that ends may close.
	closingTime = 50 * time.Millisecond
)

// Options configure an Agent.
type Options struct {
	link.Config
	// Pod is the pod's UID.
	Pod string
	// Root is the directory that the shared ones are in.
	Root string
	// Sockets starts the names of the sockets that a launcher finds it by.
	Sockets string
	// Mirror takes a task's connections, for the controller to answer.
	Mirror net.Listener
}

// Agent is one pod's.
type Agent struct {
	opts    Options
	tls     *tls.Config
	gate    *gate
	runtime runtime
	// enrolled is closed once the controller has found the pod.
	enrolled chan struct{}
	enrol    func()
	// taken is set by the one request that may bring code.
	taken atomic.Bool
	// building keeps the pod up after its program has ended, while the result is read.
	building atomic.Bool

	mu      sync.Mutex
	record  string
	lost    bool
	ending  *link.Ending
	routers map[net.Conn]bool
}

// New prepares the runtime's side of the pod.
func New(opts Options) (*Agent, error) {
	certificate, err := selfSigned(opts.Seed)
	if err != nil {
		return nil, err
	}
	id, err := pki.New(certificate, opts.CA)
	if err != nil {
		return nil, err
	}
	a := &Agent{
		opts: opts, tls: id.Server(link.Protocol, pki.Controller, pki.Router),
		gate: newGate(), enrolled: make(chan struct{}), routers: map[net.Conn]bool{},
	}
	a.enrol = sync.OnceFunc(func() { close(a.enrolled) })
	if !opts.Launched() {
		a.runtime = newServer(opts.Runtime)
		return a, nil
	}
	a.runtime, err = newBuiltin(opts, a.lose)
	return a, err
}

// selfSigned returns a certificate that only carries the key.
func selfSigned(seed []byte) (tls.Certificate, error) {
	if len(seed) != ed25519.SeedSize {
		return tls.Certificate{}, errors.New("the agent was given no key")
	}
	key, template := ed25519.NewKeyFromSeed(seed), &x509.Certificate{SerialNumber: big.NewInt(1)}
	der, err := x509.CreateCertificate(nil, template, template, key.Public(), key)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}

// Serve answers the roles until ctx ends, and then until its calls are over.
func (a *Agent) Serve(ctx context.Context, listener net.Listener) {
	var wg sync.WaitGroup
	defer wg.Wait()
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	wg.Go(func() {
		for serving.Err() == nil {
			if conn, err := listener.Accept(); err == nil {
				wg.Go(func() { a.handle(serving, tls.Server(socket.Direct(conn), a.tls)) })
			} else {
				time.Sleep(linger) // out of descriptors, or closed
			}
		}
	})
	defer context.AfterFunc(ctx, a.gate.close)()
	<-a.gate.drained
	a.gate.linger()
	a.runtime.stop()
	<-ctx.Done()

	_ = listener.Close()
	a.dismissRouters()
	time.Sleep(linger)
	stop()
}

func (a *Agent) handle(ctx context.Context, conn *tls.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_ = conn.SetDeadline(time.Now().Add(handshakeTimeout))
	if conn.Handshake() != nil {
		return
	}
	_ = conn.SetDeadline(time.Time{})
	if pki.Is(conn.ConnectionState(), pki.Controller) {
		a.control(ctx, conn)
		return
	}
	a.locked(func() { a.routers[conn] = true })
	defer a.locked(func() { delete(a.routers, conn) })
	newRelay(a, conn).serve()
}

// dismissRouters refuses in advance. Had the connection just been closed, a call
// that was on its way could not tell whether it had run.
func (a *Agent) dismissRouters() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for conn := range a.routers {
		_ = conn.SetWriteDeadline(time.Now().Add(linger))
		_, _ = conn.Write([]byte{link.Gone})
	}
}

// findLost tells, of a runtime that has broken off a call, whether it is gone.
func (a *Agent) findLost() bool {
	time.Sleep(closingTime)
	conn, err := a.runtime.dial()
	if err != nil {
		a.lose(nil)
		return true
	}
	_ = conn.Close()
	return false
}

// lose records that the runtime is gone, unless that was meant. ending may be nil.
func (a *Agent) lose(ending *link.Ending) {
	select {
	case <-a.gate.drained:
	default:
		a.locked(func() { a.lost, a.ending = true, cmp.Or(a.ending, ending) })
		if !a.building.Load() {
			a.gate.close()
		}
	}
}

func (a *Agent) locked(change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change()
}
