package worker

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"log"
	"maps"
	"math/big"
	"net"
	"net/http"
	"slices"
	"sync"
	"syscall"
	"time"

	"google.golang.org/grpc/test/bufconn"
	corev1 "k8s.io/api/core/v1"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/pki"
	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
	"github.com/tenon-faas/tenon/test/testenv"
)

// fakeWorker speaks the protocol over real TLS and HTTP/2, and has no sandboxes. It opens no socket, so it works inside
// a synctest bubble.
type fakeWorker struct {
	world *world
	pod   *corev1.Pod

	// mu guards the rest. A test takes it through change.
	mu       sync.Mutex
	server   *http.Server
	listener *bufconn.Listener
	key      ed25519.PublicKey
	status   wire.Status
	// cutOff drops the packets of new connections, and of the reports.
	cutOff    bool
	instances map[string]*fakeInstance
	changed   []wire.Instance
	wake      chan struct{}
	// refuse may fail a request. It is called without the lock.
	refuse func(*http.Request) *wire.Failure
	// asked counts the requests by pattern, and loads has the size of the archive in each load.
	asked map[string]int
	loads []int64
	// tenants has each tenant that PutTenant has sent, and stops each Stop.
	tenants []wire.Tenant
	stops   []wire.Stop
}

type fakeInstance struct {
	wire.Instance
	policy  wire.Policy
	archive []byte
}

func (w *fakeWorker) change(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
	lifecycle.Notify(w.wake)
}

func read[T any](w *fakeWorker, get func() T) T {
	w.mu.Lock()
	defer w.mu.Unlock()
	return get()
}

func (w *fakeWorker) count() int { return read(w, func() int { return len(w.instances) }) }

// boot starts the process, with a new key and no instance. It shows the controller the key of seed.
func (w *fakeWorker) boot(seed []byte) {
	t := w.world.t
	private := ed25519.NewKeyFromSeed(seed)
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, err := x509.CreateCertificate(nil, template, template, private.Public(), private)
	testenv.Must(t, err)
	id, err := pki.New(tls.Certificate{Certificate: [][]byte{certificate}, PrivateKey: private}, w.world.ca.PEM)
	testenv.Must(t, err)
	key, _, err := ed25519.GenerateKey(nil)
	testenv.Must(t, err)

	mux := http.NewServeMux()
	mux.HandleFunc(wire.Follow, w.follow)
	w.handle(mux, wire.StartInstance, w.startLocked)
	w.handle(mux, wire.LoadInstance, w.loadLocked)
	w.handle(mux, wire.CloseInstance, w.closeLocked)
	w.handle(mux, wire.DrainInstance, w.closeLocked)
	w.handle(mux, wire.StopInstance, func(id string, body []byte) any {
		w.stops = append(w.stops, decode[wire.Stop](body))
		delete(w.instances, id)
		return nil
	})
	w.handle(mux, wire.PutPolicy, func(id string, body []byte) any {
		if i := w.instances[id]; i != nil {
			i.policy = decode[wire.Policy](body)
		}
		return nil
	})
	w.handle(mux, wire.PutTenant, func(_ string, body []byte) any {
		w.tenants = append(w.tenants, decode[wire.Tenant](body))
		return nil
	})
	w.handle(mux, wire.DrainWorker, func(string, []byte) any {
		w.status.Draining = true
		return nil
	})
	server := &http.Server{
		Handler: mux, TLSConfig: id.Server(wire.Protocol, pki.Controller), ReadHeaderTimeout: time.Minute,
		HTTP2: &http.HTTP2Config{MaxConcurrentStreams: 16384}, ErrorLog: log.New(io.Discard, "", 0),
	}
	listener := bufconn.Listen(1 << 20)
	w.change(func() {
		w.server, w.listener, w.key = server, listener, key
		w.instances, w.changed, w.status.Draining = map[string]*fakeInstance{}, nil, false
	})
	go func() { _ = server.ServeTLS(listener, "", "") }()
}

// kill ends the process. The pod's status does not show that yet.
func (w *fakeWorker) kill() {
	var server *http.Server
	w.change(func() { server, w.server, w.listener = w.server, nil, nil })
	if server != nil {
		_ = server.Close()
	}
}

func (w *fakeWorker) dial(ctx context.Context) (net.Conn, error) {
	if read(w, func() bool { return w.cutOff }) {
		lifecycle.Sleep(ctx, dialTimeout)
		return nil, syscall.ETIMEDOUT
	}
	listener := read(w, func() *bufconn.Listener { return w.listener })
	if listener == nil {
		return nil, syscall.ECONNREFUSED
	}
	return listener.DialContext(ctx)
}

func decode[T any](body []byte) (value T) {
	line, _, _ := bytes.Cut(body, []byte("\n"))
	_ = json.Unmarshal(line, &value)
	return value
}

// handle serves a pattern with a function that runs under the lock, and returns the answer or a *wire.Failure.
func (w *fakeWorker) handle(mux *http.ServeMux, pattern string, serve func(id string, body []byte) any) {
	mux.HandleFunc(pattern, func(out http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if read(w, func() bool { return w.cutOff }) {
			<-r.Context().Done()
			return
		}
		var refuse func(*http.Request) *wire.Failure
		w.change(func() {
			w.asked[pattern]++
			refuse = w.refuse
		})
		var answer any
		if failure := refuse(r); failure != nil {
			answer = failure
		} else if r.Context().Err() == nil && r.Header.Get(wire.PodHeader) == string(w.pod.UID) {
			w.change(func() { answer = serve(r.PathValue("id"), body) })
		}
		if _, failed := answer.(*wire.Failure); failed {
			out.WriteHeader(http.StatusServiceUnavailable)
		}
		_ = json.NewEncoder(out).Encode(answer)
	})
}

func (w *fakeWorker) startLocked(id string, body []byte) any {
	if w.status.Draining || len(w.instances) >= w.status.MaxInstances {
		return &wire.Failure{NoRoom: true}
	}
	w.instances[id] = &fakeInstance{Instance: wire.Instance{ID: id, Record: decode[wire.Start](body).Record}}
	return nil
}

func (w *fakeWorker) loadLocked(id string, body []byte) any {
	load := decode[wire.Load](body)
	w.loads = append(w.loads, load.Size)
	i := w.instances[id]
	switch {
	case i == nil:
		return &wire.Failure{Interrupted: true}
	case load.Size == 0:
		return &wire.Failure{NeedsCode: true}
	}
	i.Record, i.policy, i.archive = load.Record, load.Policy, body[slices.Index(body, '\n')+1:]
	return nil
}

func (w *fakeWorker) closeLocked(id string, body []byte) any {
	i := w.instances[id]
	if i == nil {
		return wire.Instance{ID: id, Closed: true, Gone: true}
	}
	i.Closed = i.Closed || i.Unused >= decode[wire.Close](body).Idle
	return i.Instance
}

func (w *fakeWorker) statusLocked() wire.Status {
	status := w.status
	status.Instances = len(w.instances)
	return status
}

func (w *fakeWorker) follow(out http.ResponseWriter, r *http.Request) {
	var message any
	w.change(func() {
		hello := wire.Hello{Key: w.key, Language: "python", Status: w.statusLocked()}
		for i := range maps.Values(w.instances) {
			hello.Instances = append(hello.Instances, i.Instance)
		}
		message = hello
	})
	for {
		if !read(w, func() bool { return w.cutOff }) {
			_ = json.NewEncoder(out).Encode(message)
			out.(http.Flusher).Flush()
		}
		select {
		case <-r.Context().Done():
			return
		case <-w.wake:
		case <-time.After(wire.Heartbeat):
		}
		w.mu.Lock()
		message, w.changed = wire.Report{Status: w.statusLocked(), Changed: w.changed}, nil
		w.mu.Unlock()
	}
}

// refuseAll fails each request of one pattern.
func (w *fakeWorker) refuseAll(pattern string, failure *wire.Failure) {
	w.intercept(pattern, func(*http.Request) *wire.Failure { return failure })
}

// hang leaves each request of one pattern unanswered.
func (w *fakeWorker) hang(pattern string) {
	w.intercept(pattern, func(r *http.Request) *wire.Failure {
		<-r.Context().Done()
		return nil
	})
}

func (w *fakeWorker) intercept(pattern string, refuse func(*http.Request) *wire.Failure) {
	w.change(func() {
		w.refuse = func(r *http.Request) *wire.Failure {
			if r.Pattern != pattern {
				return nil
			}
			return refuse(r)
		}
	})
}
