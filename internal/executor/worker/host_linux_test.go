package worker

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/pki"
	"github.com/tenon-faas/tenon/internal/base/podnames"
	"github.com/tenon-faas/tenon/internal/base/upstream"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/executor/worker/host"
	"github.com/tenon-faas/tenon/internal/instance/agent/link"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/internal/record/logs"
	"github.com/tenon-faas/tenon/internal/store/codecache"
	"github.com/tenon-faas/tenon/internal/store/unzip"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

// counter answers with the number of its calls, and exits at the third.
const counter = `
import os
calls = 0
def main():
    global calls
    calls += 1
    if calls == 3:
        os._exit(3)
    print("counted", calls)
    return str(calls)
`

// realWorld is a leader's fleet, and real workers with real sandboxes.
type realWorld struct {
	t    *testing.T
	ca   *testenv.CA
	code *codecache.Cache
	pods podCache
	// addresses maps the name of a pod to where its worker listens.
	addresses sync.Map
	printed   printedLines

	*Fleet
	tenants *Tenants
	stop    func()
}

func newRealWorld(t *testing.T) *realWorld {
	others := goleak.IgnoreCurrent()
	t.Cleanup(func() { goleak.VerifyNone(t, others) })
	code, err := codecache.NewCache(codecache.Options{Dir: t.TempDir(), Packed: true})
	testenv.Must(t, err)
	w := &realWorld{t: t, ca: testenv.NewCA(t), code: code, stop: func() {}}
	t.Cleanup(func() { w.stop() })
	return w
}

// lead starts a fleet, after it has stopped the last one.
func (w *realWorld) lead() {
	w.stop()
	log := slog.New(slog.DiscardHandler)
	w.tenants = newRulesLeader(w.t).Tenants
	w.Fleet = New(Options{
		Pods: &w.pods, Languages: []runtimes.Language{runtimes.Python}, Min: 1, Max: 2,
		Identity: w.ca.Identity(w.t, pki.Controller), Key: []byte(installationKey), CodeDir: w.code.Dir(),
		Tenants: w.tenants, Records: Records{Logs: &w.printed, CPU: &w.printed},
		Metrics: prometheus.NewRegistry(), Log: log,
	})
	w.addressOf = func(pod *corev1.Pod) string {
		address, _ := w.addresses.Load(pod.Name)
		return address.(string)
	}
	w.stop = lifecycle.Start(w.t.Context(), w.Run)
	w.Survey(w.t.Context())
}

// addWorker returns a function that sends the worker SIGTERM, and waits for it to exit.
func (w *realWorld) addWorker(name string) (terminate func()) {
	t := w.t
	scratch, err := os.MkdirTemp("", "worker") // t.TempDir is too long for a socket's name
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, os.RemoveAll(scratch)) })
	secret := t.TempDir()
	testenv.Must(t, os.WriteFile(filepath.Join(secret, podnames.WorkerCAKey), w.ca.PEM, 0o600))
	testenv.Must(t, os.WriteFile(filepath.Join(secret, podnames.WorkerSeedKey), SharedSeed([]byte(installationKey)), 0o600))
	pod := newPod(name, "127.0.0.1")
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{
		{Name: containerName, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}},
	}
	h, err := host.New(host.Options{
		Language: runtimes.Python, Pod: string(pod.UID), CredentialsDir: secret, ScratchDir: scratch, CodeCache: 1 << 30,
		RouterAddr: "127.0.0.1:0", MaxInstances: 500, Memory: 4 << 30, InstanceDisk: 16 << 20, ShutdownGrace: time.Minute,
		Metrics: prometheus.NewRegistry(), Log: slog.New(slog.DiscardHandler),
	})
	testenv.Must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	problem := h.Ready()
	terminate = lifecycle.Start(t.Context(), func(ctx context.Context) { h.Serve(ctx, listener) })
	t.Cleanup(terminate)
	if problem != nil {
		testenv.Missing(t, "sandboxes: "+problem.Error())
	}
	w.addresses.Store(name, listener.Addr().String())
	w.pods.put(pod)
	return terminate
}

// serve returns an instance that has loaded code. It is killed at the end of the test.
func (w *realWorld) serve(name, code string) (executor.Sandboxed, error) {
	ctx := w.t.Context()
	t := onPlan(name, "standard")
	ref := codecache.Ref{Package: fmt.Sprint(len(code)), Layout: unzip.Layout{FileName: runtimes.Python.FileName()}}
	entry, err := w.code.Receive(ctx, t, codecache.Delivery{Ref: ref, Content: strings.NewReader(code), Size: int64(len(code))})
	if err := errors.Join(err, w.tenants.Add(ctx, t)); err != nil {
		return nil, err
	}
	i, err := w.Start(ctx, t, pythonTemplate())
	if i == nil {
		return nil, errors.Join(errors.New("no worker has taken the instance"), err)
	}
	w.t.Cleanup(func() { w.StopAll(name) })
	i.SetIdlePolicy(executor.IdlePolicy{PauseAfter: time.Millisecond, CallTimeout: time.Minute})
	return i, i.Load(ctx, executor.Payload{Function: functionOf(name), Revision: "r1", Code: entry})
}

// call does as a router does.
func (w *realWorld) call(i executor.Remote) (string, error) {
	router := w.ca.Identity(w.t, pki.Router)
	conns := upstream.NewPool(func() (net.Conn, error) { return i.Endpoint().Dial(router) })
	defer conns.Close()
	request, _ := http.NewRequestWithContext(w.t.Context(), http.MethodGet, "http://function/", nil)
	preface := func(conn net.Conn) error { return conn.(*link.Conn).Begin(1, 0) }
	response, exchange, err := conns.Send(&upstream.Request{HTTP: request, Preface: preface}, time.Now().Add(time.Minute))
	if exchange != nil {
		defer exchange.Close()
	}
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

func (w *realWorld) expectAnswer(i executor.Remote, want string) {
	w.t.Helper()
	if got, err := w.call(i); got != want {
		w.t.Fatalf("a call got %q and %v, want %q", got, err, want)
	}
}

func (w *realWorld) await(what string, signal <-chan struct{}) {
	w.t.Helper()
	select {
	case <-signal:
	case <-time.After(time.Minute):
		w.t.Fatal("still waiting for " + what)
	}
}

// printedLines is a log store, and takes CPU time too.
type printedLines struct {
	mu    sync.Mutex
	lines []byte
}

func (p *printedLines) Put(_ context.Context, m logs.Message) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lines = append(p.lines, m.Body...)
	return nil
}

func (p *printedLines) has(text string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !bytes.Contains(p.lines, []byte(text)) {
		return fmt.Errorf("the log lacks %q: %s", text, p.lines)
	}
	return nil
}

func (*printedLines) Current(t tenant.Tenant) (tenant.Tenant, bool) { return t, true }

func (*printedLines) Record(tenant.Tenant, string, time.Duration) {}

func TestARealInstanceOutlivesItsLeader(t *testing.T) {
	w := newRealWorld(t)
	w.addWorker("first")
	w.lead()
	large := counter + strings.Repeat("#\n", smallArchive)
	i, err := w.serve("acme", large)
	testenv.Must(t, err)
	w.expectAnswer(i, "1")
	testenv.Eventually(t, func() error { return w.printed.has("counted 1") })

	_, err = w.serve("broken", "def main(:")
	why, ok := errors.AsType[*lease.Error](err)
	if !ok || !strings.Contains(why.Detail, "SyntaxError") {
		t.Fatalf("the load of bad code ended with %v", err)
	}
	testenv.Equal(t, "its place", fmt.Sprint(why.File, ":", why.Line), "main.py:1")

	w.lead()
	var found []executor.Found
	testenv.Eventually(t, func() error { // on a busy machine the worker may miss the survey
		found = w.Find(tenantNamed("acme"))
		if len(found) != 1 {
			return fmt.Errorf("found %d instances", len(found))
		}
		return nil
	})
	adopted := found[0].Adopt()
	w.RetireOrphans()
	w.expectAnswer(adopted, "2")
	testenv.Eventually(t, func() error { return w.printed.has("counted 2") })

	if _, err := w.call(adopted); err == nil {
		t.Error("a call that exits was answered")
	}
	w.await("the end of the instance", adopted.Done())
	if why := adopted.ExitReason(); why == nil || !why.Own {
		t.Errorf("the exit reason is %+v", why)
	}
}

func TestARealWorkerTakesABurstAndHandsItOver(t *testing.T) {
	w := newRealWorld(t)
	terminate := w.addWorker("first")
	w.lead()
	w.RetireOrphans()
	instances := make([]executor.Sandboxed, 10)
	errs := make([]error, len(instances))
	var wg sync.WaitGroup
	for n := range instances {
		wg.Go(func() { instances[n], errs[n] = w.serve(fmt.Sprint("tenant-", n), counter) })
	}
	wg.Wait()
	testenv.Must(t, errors.Join(errs...))

	exited := inBackground(terminate)
	w.addWorker("second")
	for n, old := range instances {
		w.await("the hand-over", old.Leaving())
		w.expectAnswer(old, "1")
		next, err := w.serve(fmt.Sprint("tenant-", n), counter)
		testenv.Must(t, err)
		w.expectAnswer(next, "1")

		old.Close()
		if _, err := w.call(old); !errors.Is(err, upstream.ErrNotSent) {
			t.Errorf("a call after Close ended with %v", err)
		}
		testenv.Equal(t, "the reason", old.Drain(t.Context()), nil)
		old.Stop()
	}
	w.await("the exit of the first worker", exited)
	testenv.Must(t, w.Vacate(t.Context(), "tenant-0"))
}
