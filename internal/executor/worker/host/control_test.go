package host_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/base/pki"
	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
	"github.com/tenon-faas/tenon/internal/instance/agent/link"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestEachProtocolAdmitsOnlyItsRole(t *testing.T) {
	t.Parallel()
	w := newWorker(t)
	g := w.run(puppet)
	foreign := testenv.NewCA(t)
	controller := w.client
	for name, id := range map[string]*pki.Identity{
		"a router": w.router, "a console": w.ca.Identity(t, pki.Console), "a stranger": foreign.Identity(t, pki.Controller),
	} {
		w.client = w.clientOf(id)
		if err := w.ask(wire.DrainWorker, "", nil, nil); err == nil {
			t.Errorf("%s gave an order", name)
		}
	}
	w.client = controller
	for name, id := range map[string]*pki.Identity{
		"the controller": w.ca.Identity(t, pki.Controller), "a stranger": foreign.Identity(t, pki.Router),
	} {
		w.router = id
		if _, err := w.target(g.ID).try("count", 1, 0); err == nil {
			t.Errorf("%s made a call", name)
		}
	}

	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "https://"+w.address+"/drain", nil)
	request.Header.Set(wire.PodHeader, "another-pod")
	response, err := w.client.Do(request)
	testenv.Must(t, err)
	defer response.Body.Close()
	testenv.Equal(t, "the status for another pod", response.StatusCode, http.StatusMisdirectedRequest)
	testenv.Must(t, w.host.Ready())
	testenv.Equal(t, "the calls", g.call("count"), "1")
}

func TestTheSecretMayComeLateAndChange(t *testing.T) {
	t.Parallel()
	w := startWorker(t, func(s *settings) { s.CredentialsDir = t.TempDir() })
	connect := func() error { return w.ask(wire.StopInstance, "none", wire.Stop{}, nil) }
	if w.host.Ready() == nil || connect() == nil {
		t.Fatal("a worker without its Secret is ready, or answers")
	}
	w.writeSecret()
	testenv.Eventually(t, connect)
	hello, _, _ := w.follow()
	if hello.Status.Problem != "" {
		testenv.Missing(t, "sandboxes: "+hello.Status.Problem)
	}
	w.takeRecords()
	old := w.run(puppet)
	old.call("count")
	formerRouter := w.target(old.ID)

	w.newSecret()
	w.writeSecret()
	testenv.Eventually(t, connect)
	testenv.Equal(t, "a call on an open connection", old.call("count"), "2")
	testenv.Equal(t, "a call of a new router", w.target(old.ID).call("count"), "3")
	if _, err := formerRouter.try("count", 1, 0); err == nil {
		t.Error("the former CA still lets a router connect")
	}
}

func TestAWorkerWithoutItsInterpreterRunsNothing(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	w := startWorker(t)
	hello, _, _ := w.follow()
	if w.host.Ready() == nil {
		t.Fatal("it is ready")
	}
	if !strings.Contains(hello.Status.Problem, "node was not found") {
		testenv.Missing(t, "sandboxes: "+hello.Status.Problem)
	}
	testenv.Equal(t, "NoRoom", failureOf(t, w.ask(wire.StartInstance, "a", w.startOf("shop"), nil)).NoRoom, true)
}

func TestAnInstanceSeesItsImageAndItsFilesButNotTheWorker(t *testing.T) {
	t.Setenv("POD_NAME", "worker-1")
	t.Setenv("NODE_AUTH_TOKEN", "of the worker")
	t.Setenv("NODE_VERSION", "of the image")
	t.Setenv("LANG", "en_US.UTF-8")
	w := newWorker(t)
	g := w.run(puppet, func(load *wire.Load) {
		load.Env = map[string]string{"LANG": "C"}
		load.Files = map[string][]byte{"/secrets/shop/db/password": []byte("s"), "/configs/shop/app/mode": []byte("c")}
	})
	for query, want := range map[string]string{
		"env&arg=POD_NAME": "unset", "env&arg=NODE_AUTH_TOKEN": "unset", "env&arg=NODE_VERSION": "of the image",
		"env&arg=PATH": os.Getenv("PATH"), "env&arg=LANG": "C", "env&arg=HOME": "/tmp",
		"read&arg=/secrets/shop/db/password": "s", "read&arg=/configs/shop/app/mode": "c",
		"read&arg=" + filepath.Join(w.opts.CredentialsDir, "seed"):       "ENOENT",
		"read&arg=" + filepath.Join(w.opts.ScratchDir, "code/1/main.js"): "ENOENT",
	} {
		testenv.Equal(t, query, g.call(query), want)
	}
	g.call("print&arg=confidential")
	w.awaitPrinted("confidential")
	w.await("a log without the tenant's line", func() bool { return !strings.Contains(w.log.String(), "confidential") })
}

func TestPythonInstancesAreForksUnlessFresh(t *testing.T) {
	t.Parallel()
	w := newWorker(t, func(s *settings) { s.Language = runtimes.Python })
	code := []byte("def main(event):\n    return str(hash('forks share the seed'))\n")
	hash := func(id string, fresh bool) string {
		start := w.startOf(id)
		start.Fresh = fresh
		testenv.Must(t, w.ask(wire.StartInstance, id, start, nil))
		testenv.Must(t, w.load(id, w.loadOf(code), code))
		return w.target(id).call("")
	}
	if a, b, fresh := hash("a", false), hash("b", false), hash("c", true); a != b || a == fresh {
		t.Errorf("two forks have the hashes %s and %s, and a fresh interpreter %s", a, b, fresh)
	}
}

func TestCodeIsSentOnceForEachTenant(t *testing.T) {
	t.Parallel()
	w := newWorker(t)
	archive := testenv.Zip(t, map[string]string{"main.js": puppet, "ballast": noise(1 << 20)})
	whole, bare := w.loadOf(archive), w.loadOf(archive)
	bare.Size = 0

	first := w.start("shop")
	testenv.Equal(t, "NeedsCode", failureOf(t, w.load(first, bare, archive)).NeedsCode, true)
	testenv.Must(t, w.load(first, whole, archive))
	testenv.Equal(t, "a second load is refused", failureOf(t, w.load(first, whole, archive)).Interrupted, true)
	testenv.Equal(t, "its first call", w.target(first).call("count"), "1")
	testenv.Must(t, w.ask(wire.StopInstance, first, wire.Stop{}, nil))

	testenv.Must(t, w.load(w.start("shop"), bare, archive))
	testenv.Must(t, w.load(w.start("shop"), whole, archive))
	testenv.Equal(t, "NeedsCode of another tenant", failureOf(t, w.load(w.start("bank"), bare, archive)).NeedsCode, true)
}

// noise returns text that does not shrink below half its size.
func noise(size int) string {
	random := make([]byte, size/2)
	_, _ = rand.Read(random)
	return fmt.Sprintf("%x", random)
}

func TestAFailedLoadSaysWhoIsAtFaultAndEndsTheInstance(t *testing.T) {
	t.Parallel()
	w := newWorker(t, func(s *settings) { s.CodeCache = 4 << 20 })
	twoFiles := testenv.Zip(t, map[string]string{"main.js": puppet, "other": ""})
	for name, test := range map[string]struct {
		archive []byte
		change  func(*wire.Load)
		// want is part of the reason, or blank if the worker is to lack room.
		want string
	}{
		"an exception":   {archive: []byte("throw new Error('no good')"), want: "no good"},
		"an exit":        {archive: []byte("process.exit(7)"), want: "while loading"},
		"too many files": {twoFiles, func(l *wire.Load) { l.Limits.Files = 1 }, "the tenant's plan"},
		"a huge Secret": {
			twoFiles, func(l *wire.Load) { l.Files = map[string][]byte{"/secrets/a": make([]byte, wire.MaxLoad*3/4)} },
			"larger than",
		},
		"a full cache": {archive: testenv.Zip(t, map[string]string{"main.js": strings.Repeat(" ", 4<<20)})},
	} {
		id, load := w.start("shop"), w.loadOf(test.archive)
		if test.change != nil {
			test.change(&load)
		}
		failure := failureOf(t, w.load(id, load, test.archive))
		blamed := failure.Why != nil && test.want != "" && strings.Contains(failure.Why.Error(), test.want)
		if !blamed && (test.want != "" || !failure.NoRoom || failure.Why != nil) {
			t.Errorf("%s failed with %+v", name, failure)
		}
		w.awaitGone(id)
	}
}

func TestStalledUploadsHoldUpNoOtherTenant(t *testing.T) {
	t.Parallel()
	w := newWorker(t)
	// The large loads of one tenant wait for each other, with their bodies unread.
	load := w.loadOf([]byte(noise(1 << 20)))
	load.Env = map[string]string{"LARGE": noise(2 << 20)}
	var stalled []string
	results := make(chan error, 8)
	for range cap(results) {
		id := w.start("hog")
		stalled = append(stalled, id)
		never, end := io.Pipe()
		defer end.Close()
		body := struct {
			io.Reader
			io.Closer
		}{io.MultiReader(line(load), never), never}
		go func() { results <- w.send(context.Background(), wire.LoadInstance, id, body, nil) }()
	}
	archive := testenv.Zip(t, map[string]string{"main.js": puppet, "ballast": noise(4 << 20)})
	id := w.start("shop")
	testenv.Must(t, w.load(id, w.loadOf(archive), archive))
	testenv.Equal(t, "the first call", w.target(id).call("count"), "1")

	for _, id := range stalled {
		testenv.Must(t, w.ask(wire.StopInstance, id, wire.Stop{}, nil))
	}
	for range stalled {
		testenv.Equal(t, "Interrupted", failureOf(t, <-results).Interrupted, true)
	}
}

func TestAbandonedStartsAndLoadsLeaveNothing(t *testing.T) {
	t.Parallel()
	w := newWorker(t, func(s *settings) { s.loadTimeout = 50 * time.Millisecond })
	_ = w.ask(wire.StartInstance, "forgotten", w.startOf("shop"), nil) // it may time out before the answer
	w.awaitGone("forgotten")
	for n := range 20 {
		ctx, cancel := context.WithTimeout(t.Context(), time.Duration(n)*2*time.Millisecond)
		_ = w.send(ctx, wire.StartInstance, fmt.Sprint("cancelled-", n), line(w.startOf("shop")), nil)
		cancel()
	}
	testenv.Eventually(t, func() error {
		var tenants []wire.HeldTenant
		testenv.Must(t, w.ask(wire.ListTenants, "", nil, &tenants))
		hello, _, _ := w.follow()
		sockets, err := os.ReadDir(filepath.Join(w.opts.ScratchDir, "sockets"))
		if len(tenants)+len(hello.Instances)+hello.Status.Instances+len(sockets) > 0 {
			return fmt.Errorf("left are %+v, %+v and the sockets %v", tenants, hello, sockets)
		}
		return err
	})
}

func TestACancelledLoadEndsItsInstance(t *testing.T) {
	t.Parallel()
	w := newWorker(t)
	code := []byte("console.log('loading'); for (;;) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);")
	id := w.start("shop")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result := make(chan error)
	go func() {
		result <- w.send(ctx, wire.LoadInstance, id, io.MultiReader(line(w.loadOf(code)), bytes.NewReader(code)), nil)
	}()
	w.awaitPrinted("loading")
	hello, _, _ := w.follow()
	testenv.Equal(t, "the instances during the load", hello.Instances, []wire.Instance{{ID: id}})
	cancel()
	if err := <-result; !errors.Is(err, context.Canceled) {
		t.Errorf("the load ended with %v", err)
	}
	w.awaitGone(id)
}

func TestANewLeaderLearnsAllThatItMissed(t *testing.T) {
	t.Parallel()
	w := newWorker(t)
	_, _, formerEnded := w.follow()
	_, hangUp, ended := w.follow()
	<-formerEnded
	hangUp()
	<-ended

	generic, serving, crashed := w.start("shop"), w.run(puppet), w.run(puppet)
	_, _ = crashed.try("crash", 1, 0)
	states := map[string]wire.Instance{}
	greet := func() error {
		hello, _, _ := w.follow()
		clear(states)
		for _, state := range hello.Instances {
			states[state.ID] = state
		}
		if state, listed := states[crashed.ID]; listed && !state.Gone {
			return errors.New("the crashed instance is not gone")
		}
		return nil
	}
	testenv.Eventually(t, greet)
	testenv.Equal(t, "the generic instance", states[generic], wire.Instance{ID: generic, Record: "generic"})
	if state := states[serving.ID]; state.Record != "loaded" || state.Closed || state.Unused == 0 {
		t.Errorf("the serving instance is %+v", state)
	}
	var drained wire.Instance
	testenv.Must(t, w.ask(wire.DrainInstance, crashed.ID, nil, &drained))
	if states[crashed.ID].ExitReason == nil || drained.ExitReason == nil {
		t.Errorf("the crashed instance is %+v, and was drained as %+v", states[crashed.ID], drained)
	}
	testenv.Must(t, w.ask(wire.StopInstance, crashed.ID, wire.Stop{}, nil))
	testenv.Must(t, greet())
	testenv.Equal(t, "the instances after the stop", len(states), 2)
}

func TestAFullOrDrainingWorkerRefusesStartsAndGoesOnServing(t *testing.T) {
	t.Parallel()
	w := newWorker(t, func(s *settings) { s.MaxInstances = 2 })
	g, second := w.run(puppet), w.start("shop")
	start := func(id string) error { return w.ask(wire.StartInstance, id, w.startOf("bank"), nil) }
	testenv.Equal(t, "NoRoom when full", failureOf(t, start("third")).NoRoom, true)
	testenv.Must(t, w.ask(wire.StopInstance, second, wire.Stop{}, nil))
	testenv.Equal(t, "NoRoom for an ID in use", failureOf(t, start(g.ID)).NoRoom, false)
	testenv.Must(t, start("third"))
	testenv.Must(t, w.ask(wire.StopInstance, "third", wire.Stop{Graceful: true}, nil))

	testenv.Must(t, w.ask(wire.DrainWorker, "", nil, nil))
	testenv.Equal(t, "NoRoom when draining", failureOf(t, start("fourth")).NoRoom, true)
	w.await("the report that it drains", func() bool { return w.status.Draining })
	if w.host.Ready() == nil {
		t.Error("it is ready")
	}
	testenv.Equal(t, "a call", g.call("count"), "1")
}

func TestAKillOvertakesAGracefulStop(t *testing.T) {
	t.Parallel()
	w := newWorker(t)
	g := w.run(`module.exports = ({ waitUntil }) => { waitUntil(new Promise(() => {})); return "working"; };`,
		func(load *wire.Load) { load.Policy.CallTimeout = time.Hour })
	g.call("")
	stopped := make(chan error)
	go func() { stopped <- w.ask(wire.StopInstance, g.ID, wire.Stop{Graceful: true}, nil) }()
	w.await("the report that it has closed", func() bool { return w.reported[g.ID].Closed })
	g.expectUnsent(1, link.ErrGone)
	testenv.Must(t, w.ask(wire.StopInstance, g.ID, wire.Stop{}, nil))
	testenv.Must(t, <-stopped)
}
