package host_test

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/tenon-faas/tenon/internal/base/pki"
	"github.com/tenon-faas/tenon/internal/base/podnames"
	"github.com/tenon-faas/tenon/internal/base/upstream"
	"github.com/tenon-faas/tenon/internal/executor/worker/host"
	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
	"github.com/tenon-faas/tenon/internal/instance/agent/link"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/internal/store/codecache"
	"github.com/tenon-faas/tenon/internal/store/unzip"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const podUID = "the-pod"

// puppet is a function that does what the path of its call says.
const puppet = `
const fs = require("fs");
let held = [], calls = 0;
process.on("SIGTERM", () => console.log("got SIGTERM"));
module.exports = async ({ request }) => {
  const { what, arg } = request.query;
  switch (what) {
    case "hold": return new Promise((resolve) => held.push(resolve));
    case "held": return String(held.length);
    case "release": held.splice(0).forEach((resolve) => resolve("released")); return "done";
    case "stream": return { body: (async function* () { yield "a"; yield await new Promise((r) => held.push(r)); })() };
    case "crash": console.error("last words"); process.exit(3);
    case "print": console.log(arg); return "printed";
    case "read": try { return fs.readFileSync(arg, "utf8"); } catch (e) { return e.code; }
    case "env": return process.env[arg] ?? "unset";
    default: return String(++calls);
  }
};
`

// worker is a real worker, with the clients of a controller and of a router.
type worker struct {
	t       testing.TB
	opts    host.Options
	host    *host.Host
	address string
	ca      *testenv.CA
	seed    []byte
	router  *pki.Identity
	client  *http.Client
	// terminate is the signal to stop, and exited is closed when the worker has.
	terminate context.CancelFunc
	exited    chan struct{}

	// mu guards the fields below.
	mu sync.Mutex
	// log is the worker's own, and printed what its instances have printed.
	log, printed strings.Builder
	hello        wire.Hello
	status       wire.Status
	// reported has the last reported state of each instance.
	reported map[string]wire.Instance
}

// settings are what a test may change before its worker starts.
type settings struct {
	host.Options
	loadTimeout, orphanTimeout time.Duration
}

// newWorker returns a worker for Node.js that is ready, and that a controller follows.
func newWorker(t testing.TB, changes ...func(*settings)) *worker {
	t.Helper()
	w := startWorker(t, changes...)
	if err := w.host.Ready(); err != nil {
		testenv.Missing(t, "sandboxes: "+err.Error())
	}
	w.follow()
	w.takeRecords()
	return w
}

// startWorker returns a worker that nobody has connected to. It has its Secret unless CredentialsDir is changed.
func startWorker(t testing.TB, changes ...func(*settings)) *worker {
	t.Helper()
	scratch, err := os.MkdirTemp("", "worker") // t.TempDir is too long for a socket's name
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, os.RemoveAll(scratch)) })
	w := &worker{t: t, exited: make(chan struct{}), reported: map[string]wire.Instance{}}
	s := settings{loadTimeout: time.Minute, Options: host.Options{
		Language: runtimes.NodeJS, Pod: podUID, CredentialsDir: t.TempDir(), ScratchDir: scratch, CodeCache: 1 << 30,
		RouterAddr: "127.0.0.1:0", MaxInstances: 100, Memory: 4 << 30, InstanceDisk: 16 << 20,
		ShutdownGrace: time.Minute, Metrics: prometheus.NewRegistry(), Log: slog.New(slog.NewTextHandler(w, nil)),
	}}
	w.opts = s.Options
	w.newSecret()
	w.writeSecret()
	for _, change := range changes {
		change(&s)
	}
	w.opts = s.Options
	w.host, err = host.New(w.opts)
	testenv.Must(t, err)
	w.host.SetTimeouts(s.loadTimeout, s.orphanTimeout)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	w.address = listener.Addr().String()
	var ctx context.Context
	ctx, w.terminate = context.WithCancel(context.Background())
	go func() {
		defer close(w.exited)
		w.host.Serve(ctx, listener)
	}()
	t.Cleanup(w.cleanUp)
	return w
}

// cleanUp stops the instances as a controller would, since the worker gives them time.
func (w *worker) cleanUp() {
	if !closed(w.exited) {
		if response, err := w.do(context.Background(), wire.Follow, "", nil); err == nil {
			var hello wire.Hello
			_ = json.NewDecoder(response.Body).Decode(&hello)
			_ = response.Body.Close()
			for _, i := range hello.Instances {
				_ = w.ask(wire.StopInstance, i.ID, wire.Stop{}, nil)
			}
		}
	}
	w.terminate()
	<-w.exited
	w.client.CloseIdleConnections()
}

func closed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

func (w *worker) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.Write(p)
}

// newSecret makes a new CA and key, and clients that have them.
func (w *worker) newSecret() {
	w.ca = testenv.NewCA(w.t)
	w.seed = []byte(rand.Text() + rand.Text())[:ed25519.SeedSize]
	w.router = w.ca.Identity(w.t, pki.Router)
	w.client = w.clientOf(w.ca.Identity(w.t, pki.Controller))
}

func (w *worker) writeSecret() {
	for name, content := range map[string][]byte{podnames.WorkerCAKey: w.ca.PEM, podnames.WorkerSeedKey: w.seed} {
		path := filepath.Join(w.opts.CredentialsDir, name)
		testenv.Must(w.t, os.WriteFile(path+".new", content, 0o644))
		testenv.Must(w.t, os.Rename(path+".new", path))
	}
}

// clientOf returns a client of package wire, which pins the shared key.
func (w *worker) clientOf(id *pki.Identity) *http.Client {
	key := ed25519.NewKeyFromSeed(w.seed).Public().(ed25519.PublicKey)
	var protocols http.Protocols
	protocols.SetHTTP2(true)
	transport := &http.Transport{Protocols: &protocols, MaxConnsPerHost: 1, TLSClientConfig: &tls.Config{
		Certificates: []tls.Certificate{id.Certificate}, InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if !key.Equal(state.PeerCertificates[0].PublicKey) {
				return link.ErrImpostor
			}
			return nil
		},
	}}
	w.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

// refusal is a [wire.Failure] as an error.
type refusal struct{ wire.Failure }

func (r refusal) Error() string { return r.Message }

func failureOf(t testing.TB, err error) wire.Failure {
	t.Helper()
	r, ok := errors.AsType[refusal](err)
	if !ok {
		t.Fatalf("got %v, want a refusal", err)
	}
	return r.Failure
}

var wildcard = regexp.MustCompile(`{\w+}`)

func (w *worker) do(ctx context.Context, pattern, id string, body io.Reader) (*http.Response, error) {
	method, path, _ := strings.Cut(pattern, " ")
	request, err := http.NewRequestWithContext(ctx, method, "https://"+w.address+wildcard.ReplaceAllString(path, id), body)
	if err != nil {
		return nil, err
	}
	request.Header.Set(wire.PodHeader, podUID)
	response, err := w.client.Do(request)
	if err != nil || response.StatusCode == http.StatusOK {
		return response, err
	}
	defer response.Body.Close()
	var r refusal
	return nil, errors.Join(json.NewDecoder(response.Body).Decode(&r.Failure), r)
}

func line(value any) io.Reader {
	encoded, _ := json.Marshal(value)
	return bytes.NewReader(append(encoded, '\n'))
}

// send makes a request, and decodes its answer into out unless that is nil.
func (w *worker) send(ctx context.Context, pattern, id string, body io.Reader, out any) error {
	response, err := w.do(ctx, pattern, id, body)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if out == nil {
		return nil
	}
	return json.NewDecoder(response.Body).Decode(out)
}

func (w *worker) ask(pattern, id string, in, out any) error {
	return w.send(context.Background(), pattern, id, line(in), out)
}

// follow returns the hello, and notes the reports until they end, which closes ended.
func (w *worker) follow() (_ wire.Hello, hangUp func(), ended <-chan struct{}) {
	w.t.Helper()
	ctx, hangUp := context.WithCancel(context.Background())
	response, err := w.do(ctx, wire.Follow, "", nil) //nolint:bodyclose // the goroutine does
	testenv.Must(w.t, err)
	reports := json.NewDecoder(response.Body)
	var hello wire.Hello
	testenv.Must(w.t, reports.Decode(&hello))
	w.mu.Lock()
	w.hello = hello
	w.mu.Unlock()
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer response.Body.Close()
		for {
			var report wire.Report
			if reports.Decode(&report) != nil {
				return
			}
			w.mu.Lock()
			w.status = report.Status
			for _, state := range report.Changed {
				w.reported[state.ID] = state
			}
			w.mu.Unlock()
		}
	}()
	return hello, hangUp, done
}

// takeRecords notes and confirms the records, until the worker exits.
func (w *worker) takeRecords() {
	w.t.Helper()
	numbers, confirmations := io.Pipe()
	response, err := w.do(context.Background(), wire.Records, "", numbers) //nolint:bodyclose // the goroutine does
	testenv.Must(w.t, err)
	go func() {
		defer response.Body.Close()
		defer confirmations.Close()
		for records := json.NewDecoder(response.Body); ; {
			var record wire.Record
			if records.Decode(&record) != nil {
				return
			}
			if record.Lines != nil {
				w.mu.Lock()
				w.printed.Write(record.Lines.Body)
				w.mu.Unlock()
			}
			_, _ = fmt.Fprintln(confirmations, record.Number)
		}
	}()
}

// await waits until check, which may read the fields under mu, is true.
func (w *worker) await(what string, check func() bool) {
	w.t.Helper()
	testenv.Eventually(w.t, func() error {
		w.mu.Lock()
		defer w.mu.Unlock()
		if !check() {
			return fmt.Errorf("still waiting for %s; status %+v, reports %+v, log:\n%s", what, w.status, w.reported, &w.log)
		}
		return nil
	})
}

func (w *worker) awaitGone(id string) (state wire.Instance) {
	w.t.Helper()
	w.await("the report that the instance is gone", func() bool {
		state = w.reported[id]
		return state.Gone
	})
	return state
}

func (w *worker) awaitPrinted(text string) {
	w.t.Helper()
	w.await("the line "+text, func() bool { return strings.Contains(w.printed.String(), text) })
}

func (w *worker) startOf(tenant string) wire.Start {
	return wire.Start{
		Tenant: wire.Tenant{Name: tenant, UID: types.UID("uid-" + tenant)}, Name: tenant + "-instance",
		Image: w.opts.Language.Image(), Memory: 256 << 20, Record: "generic",
	}
}

// start returns the ID of a generic instance.
func (w *worker) start(tenant string) string {
	w.t.Helper()
	id := string(uuid.NewUUID())
	testenv.Must(w.t, w.ask(wire.StartInstance, id, w.startOf(tenant), nil))
	return id
}

func (w *worker) loadOf(archive []byte) wire.Load {
	sum := sha256.Sum256(archive)
	layout := unzip.Layout{FileName: w.opts.Language.FileName()}
	return wire.Load{
		Function: wire.Function{Name: "f", UID: "uid-f"}, Size: int64(len(archive)), Record: "loaded",
		Code:   codecache.Ref{Package: "p", Digest: hex.EncodeToString(sum[:]), Layout: layout},
		Policy: wire.Policy{CallTimeout: time.Minute},
	}
}

func (w *worker) load(id string, load wire.Load, archive []byte) error {
	body := io.MultiReader(line(load), bytes.NewReader(archive[:load.Size]))
	return w.send(context.Background(), wire.LoadInstance, id, body, nil)
}

// run returns a router's view of a new instance of the tenant shop, which runs code.
func (w *worker) run(code string, changes ...func(*wire.Load)) *target {
	w.t.Helper()
	id := w.start("shop")
	load := w.loadOf([]byte(code))
	for _, change := range changes {
		change(&load)
	}
	testenv.Must(w.t, w.load(id, load, []byte(code)))
	return w.target(id)
}

// target is one router's connections to an instance.
type target struct {
	t testing.TB
	link.Endpoint
	conns *upstream.Pool
}

func (w *worker) target(id string) *target {
	w.mu.Lock()
	defer w.mu.Unlock()
	endpoint := link.Endpoint{ID: id, Address: w.address, Key: w.hello.Key}
	router := w.router
	conns := upstream.NewPool(func() (net.Conn, error) { return endpoint.Dial(router) })
	w.t.Cleanup(conns.Close)
	return &target{t: w.t, Endpoint: endpoint, conns: conns}
}

// begin sends a call, and returns when the head of its answer has come.
func (g *target) begin(query string, limit int, flags byte, header http.Header) (*upstream.Exchange, error) {
	request, _ := http.NewRequestWithContext(context.Background(), http.MethodGet, "http://function/?what="+query, nil)
	maps.Copy(request.Header, header)
	preface := func(conn net.Conn) error { return conn.(*link.Conn).Begin(limit, flags) }
	deadline := time.Now().Add(time.Minute)
	_, exchange, err := g.conns.Send(&upstream.Request{HTTP: request, Preface: preface}, deadline) //nolint:bodyclose
	if err != nil && exchange != nil {
		_ = exchange.Close()
	}
	return exchange, err
}

func (g *target) try(query string, limit int, flags byte) (string, error) {
	exchange, err := g.begin(query, limit, flags, nil)
	if err != nil {
		return "", err
	}
	defer exchange.Close()
	body, err := io.ReadAll(exchange)
	return string(body), err
}

func (g *target) call(query string) string {
	g.t.Helper()
	body, err := g.try(query, 100, 0)
	testenv.Must(g.t, err)
	return body
}

// expectUnsent fails the test unless a call is refused with want, before the function has seen it.
func (g *target) expectUnsent(limit int, want error) {
	g.t.Helper()
	if body, err := g.try("count", limit, 0); !errors.Is(err, want) || !errors.Is(err, upstream.ErrNotSent) {
		g.t.Fatalf("a call got %q and %v, want it unsent with %v", body, err, want)
	}
}

// hold returns once the function holds one more call. result has the call's error, when it has ended.
func (g *target) hold(limit int) (result <-chan error) {
	g.t.Helper()
	before := g.call("held")
	ended := make(chan error, 1)
	go func() {
		err := link.ErrFull
		for errors.Is(err, link.ErrFull) { // the slot may be taken by the call that asks below
			_, err = g.try("hold", limit, 0)
		}
		ended <- err
	}()
	testenv.Eventually(g.t, func() error {
		if g.call("held") == before {
			return errors.New("the function has not got the call")
		}
		return nil
	})
	return ended
}
