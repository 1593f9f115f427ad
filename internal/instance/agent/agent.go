// Package agent runs in front of the runtime in each pod. It takes code from the controller, once, and admits the calls
// of all routers up to the instance's limit.
//
// The agent has a container of its own. So a function can neither read the agent's key nor get around its limit, and
// the agent outlives a runtime that runs out of memory.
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
	// lastRefusalTime is how long an exiting agent keeps its connections open after it has sent link.Gone, so that a
	// router whose call was already on its way can read that refusal.
	lastRefusalTime = 100 * time.Millisecond
	// acceptRetryDelay is the wait after a failed accept.
	acceptRetryDelay = 100 * time.Millisecond
	// listenerCloseTime allows for a dying process, whose listener may close a little later than its connections.
	listenerCloseTime = 50 * time.Millisecond
)

// Options configure an Agent.
type Options struct {
	link.Config
	// Pod is the pod's UID.
	Pod string
	// Root is put before the paths of the directories that the agent shares with its runtime. It is "" in a pod.
	Root string
	// Sockets is the prefix of the names of the Unix sockets between the agent and the launcher.
	Sockets string
	// Mirror accepts a task's connections to the package mirror, which the agent tunnels to the controller.
	Mirror net.Listener
}

// Agent is the agent of one pod.
type Agent struct {
	opts      Options
	tls       *tls.Config
	admission *admission
	runtime   runtime
	// enrolled is closed once the controller has found the pod.
	enrolled chan struct{}
	enrol    func()
	// hasCode is set by the first request that brings code. No other may.
	hasCode atomic.Bool
	// building keeps the pod up after its program has ended, while the result is read.
	building atomic.Bool

	// mu guards the fields below. A relay may take it while it holds its callLock, but never its mu.
	mu sync.Mutex
	// record is the controller's note on this instance. See link.Request.
	record string
	// lost is set if the runtime has ended by itself, and exit if the launcher has reported how.
	lost bool
	exit *link.ExitReport
	// routers holds the routers' open connections.
	routers map[net.Conn]bool
}

// New returns an agent. For a built-in runtime or a task, it also installs the files that the pod's other container
// needs.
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
		admission: newAdmission(), enrolled: make(chan struct{}), routers: map[net.Conn]bool{},
	}
	a.enrol = sync.OnceFunc(func() { close(a.enrolled) })
	if !opts.Launched() {
		a.runtime = newImageServer(opts.Runtime)
		return a, nil
	}
	a.runtime, err = newBuiltin(opts, a.markLost)
	return a, err
}

// selfSigned returns a certificate whose only use is to carry the key, which clients pin.
func selfSigned(seed []byte) (tls.Certificate, error) {
	if len(seed) != ed25519.SeedSize {
		return tls.Certificate{}, errors.New("the agent was given no key")
	}
	key, template := ed25519.NewKeyFromSeed(seed), &x509.Certificate{SerialNumber: big.NewInt(1)}
	der, err := x509.CreateCertificate(nil, template, template, key.Public(), key)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}

// Serve answers the controller and the routers. When ctx ends it admits no more calls, and returns once the open ones
// are over.
func (a *Agent) Serve(ctx context.Context, listener net.Listener) {
	var wg sync.WaitGroup
	defer wg.Wait()
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	wg.Go(func() {
		for serving.Err() == nil {
			if conn, err := listener.Accept(); err == nil {
				wg.Go(func() { a.handle(serving, tls.Server(socket.Direct(conn), a.tls)) })
			} else {
				time.Sleep(acceptRetryDelay) // the process is out of descriptors, or the listener is closed
			}
		}
	})
	defer context.AfterFunc(ctx, a.admission.close)()
	<-a.admission.drained
	a.admission.awaitBackgroundWork()
	a.runtime.stop()
	<-ctx.Done()

	_ = listener.Close()
	a.refuseFurtherCalls()
	time.Sleep(lastRefusalTime)
	stop()
}

// handle serves one connection. The client's certificate says whether it is the controller or a router.
func (a *Agent) handle(ctx context.Context, conn *tls.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_ = conn.SetDeadline(time.Now().Add(handshakeTimeout))
	if conn.Handshake() != nil {
		return
	}
	_ = conn.SetDeadline(time.Time{})
	if pki.HasRole(conn.ConnectionState(), pki.Controller) {
		a.control(ctx, conn)
		return
	}
	a.withLock(func() { a.routers[conn] = true })
	defer a.withLock(func() { delete(a.routers, conn) })
	newRelay(a, conn).serve()
}

// refuseFurtherCalls sends link.Gone to every router, in answer to a call that it has yet to send. If the connection
// were only closed, a router with a call on its way could not tell whether that call had run.
func (a *Agent) refuseFurtherCalls() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for conn := range a.routers {
		_ = conn.SetWriteDeadline(time.Now().Add(lastRefusalTime))
		_, _ = conn.Write([]byte{link.Gone})
	}
}

// checkLost reports whether a runtime that has broken off a call is gone, and if so marks it as lost.
func (a *Agent) checkLost() bool {
	time.Sleep(listenerCloseTime)
	conn, err := a.runtime.dial()
	if err != nil {
		a.markLost(nil)
		return true
	}
	_ = conn.Close()
	return false
}

// markLost records that the runtime is gone, and stops admitting calls. It does nothing after a drain, when the runtime
// is meant to end. exit may be nil.
func (a *Agent) markLost(exit *link.ExitReport) {
	select {
	case <-a.admission.drained:
	default:
		a.withLock(func() {
			a.lost = true
			a.exit = cmp.Or(a.exit, exit)
		})
		if !a.building.Load() {
			a.admission.close()
		}
	}
}

func (a *Agent) withLock(change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change()
}
