package e2e

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/coder/websocket"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/test/testenv"
)

// mirrors send back each part of a body as it arrives.
var mirrors = map[string]string{
	node: `module.exports = async ({ request }) => ({ status: 200, body: request.body ?? request });`,
	golang: `package main
		import "net/http"
		func Handler(w http.ResponseWriter, r *http.Request) {
			for buffer := make([]byte, 32768); ; {
				n, err := r.Body.Read(buffer)
				w.Write(buffer[:n])
				w.(http.Flusher).Flush()
				if err != nil { return }
			}
		}`,
	python: `
from flask import Response, request
def main():
    stream = request.environ["wsgi.input"]
    return Response(iter(lambda: stream.read1(65536), b""))`,
}

func needFlask(t *testing.T) {
	t.Helper()
	if !onCluster && exec.Command(testenv.Program(t, "python3"), "-I", "-c", "import flask").Run() != nil {
		testenv.Missing(t, "Flask")
	}
}

func TestBodiesStreamBothWays(t *testing.T) {
	t.Parallel()
	payload := make([]byte, 5<<20)
	_, _ = rand.Read(payload)
	for language, code := range mirrors {
		t.Run(language, func(t *testing.T) {
			if language == python {
				needFlask(t)
			}
			ns := shared(t).tenant(t)
			ns.deploy(function{name: "m", language: language, code: code})
			for _, size := range []int{0, 1, 32 << 10, len(payload)} {
				want := payload[:size]
				for how, body := range map[string]io.Reader{
					"with a length": bytes.NewReader(want), "in chunks": io.MultiReader(bytes.NewReader(want)),
				} {
					if a := ns.do("POST", "/m", body); a.status != 200 || a.body != string(want) {
						t.Errorf("%d bytes %s came back as %d with %d bytes: %.80q", size, how, a.status, len(a.body), a.body)
					}
				}
			}
			parsed := ns.do("POST", "/m", bytes.NewReader(payload), "Content-Type", "application/octet-stream", "Expect", "100-continue")
			equal(t, "an octet stream is the same", parsed.want(t, 200).body == string(payload), true)

			// Each line is sent only once the one before has come back.
			r, w := io.Pipe()
			defer w.Close()
			go func() { _, _ = fmt.Fprintln(w, "line 0") }()
			response, err := open(t.Context(), "POST", ns.srv.router+"/m", r, "Host", ns.host())
			testenv.Must(t, err)
			defer response.Body.Close()
			for i, lines := 0, bufio.NewReader(response.Body); i < 3; i++ {
				line, err := lines.ReadString('\n')
				testenv.Must(t, err)
				equal(t, "line", line, fmt.Sprintln("line", i))
				_, _ = fmt.Fprintln(w, "line", i+1)
			}
		})
	}
}

func TestBodyLimit(t *testing.T) {
	t.Parallel()
	ns := startPlain(t, "--max-body", "1Mi").tenant(t)
	ns.deploy(function{name: "w", code: testdata(t, "actions.js")})
	instance := ns.do("POST", "/w/hold", bytes.NewReader(make([]byte, 1<<20))).want(t, 200).body
	over := make([]byte, 1<<20+1)
	ns.do("POST", "/w/hold", bytes.NewReader(over), "Expect", "100-continue").want(t, 413, "limit of 1048576 bytes")
	ns.do("POST", "/w/hold", io.MultiReader(bytes.NewReader(over))).want(t, 413, "limit of 1048576 bytes")
	ns.get("/w").want(t, 200, instance)
}

func TestAnUnreadBodyIsNeverTakenForARequest(t *testing.T) {
	t.Parallel()
	ns := shared(t).tenant(t)
	ns.deploy(function{name: "f", code: says("early")})
	conn, err := net.Dial("tcp", strings.TrimPrefix(ns.srv.router, "http://"))
	testenv.Must(t, err)
	defer conn.Close()
	_, _ = fmt.Fprintf(conn, "POST /f HTTP/1.1\r\nHost: %s\r\nContent-Length: 1000000\r\n\r\n", ns.host())
	in := bufio.NewReader(conn)
	response, err := http.ReadResponse(in, nil)
	testenv.Must(t, err)
	body, _ := io.ReadAll(response.Body)
	testenv.Must(t, response.Body.Close())
	equal(t, "the answer", string(body), "early")
	_, _ = fmt.Fprint(conn, "GET /_version HTTP/1.1\r\nHost: x\r\n\r\n")
	rest, _ := io.ReadAll(in)
	equal(t, "what follows the answer", string(rest), "")
}

func TestACallerThatStopsReadingHoldsNothingPastTheTimeout(t *testing.T) {
	t.Parallel()
	s := start(t)
	ns := s.tenant(t)
	ns.deploy(function{name: "f", spec: func(f *fissionv1.FunctionSpec) { f.FunctionTimeout, f.IdleTimeout = 2, new(0) }, code: `
		module.exports = () => ({ status: 200, body: (async function* () { for (;;) yield Buffer.alloc(65536); })() });`})
	response, err := open(t.Context(), "GET", s.router+"/f", nil)
	testenv.Must(t, err)
	defer response.Body.Close()
	s.awaitMetric(t, "tenon_instances", 0)
	_, err = io.Copy(io.Discard, response.Body)
	equal(t, "an answer that was cut short looks so", err != nil, true)
}

func TestServerSentEvents(t *testing.T) {
	t.Parallel()
	ns := shared(t).tenant(t)
	marker := unique("left")
	ns.deploy(function{name: "events", spec: func(f *fissionv1.FunctionSpec) { f.Concurrency = 1 }, code: `
		let listener;
		module.exports = ({ request, response }, callback) => {
			if (request.method === "POST") { listener.write("data: " + request.body + "\n\n"); return callback(204); }
			listener = response.set("Content-Type", "text/event-stream").on("close", () => console.log("` + marker + `"));
			response.flushHeaders();
		};`})
	response, err := open(t.Context(), "GET", ns.srv.router+"/events", nil, "Host", ns.host())
	testenv.Must(t, err)
	events := bufio.NewScanner(response.Body)
	for _, text := range []string{"one", "two"} { // the open stream does not hold the only slot
		ns.do("POST", "/events", strings.NewReader(text), "Content-Type", "text/plain").want(t, 204)
		events.Scan()
		equal(t, "event", events.Text(), "data: "+text)
		events.Scan()
	}
	testenv.Must(t, response.Body.Close())
	ns.srv.awaitOutput(t, marker)
}

func TestWebSockets(t *testing.T) {
	t.Parallel()
	for language, code := range map[string]string{
		node: `module.exports = (ws, clients) => {
			ws.send("clients: " + clients.size);
			ws.on("message", (data, binary) => clients.forEach((client) => client.readyState === ws.OPEN && client.send(data, { binary })));
		};`,
		python: `
def main(ws, clients):
    ws.send(f"clients: {len(clients)}")
    while not ws.closed:
        message = ws.receive()
        for client in clients:
            client.send(message)`,
	} {
		t.Run(language, func(t *testing.T) {
			ns := shared(t).tenant(t)
			ns.deploy(function{
				name: "chat", language: language, code: code,
				spec: func(f *fissionv1.FunctionSpec) { f.FunctionTimeout, f.IdleTimeout = 2, new(0) },
				env: func(e *fissionv1.EnvironmentSpec) {
					e.Runtime.Container = raw(`{"env":[{"name":"WSGI_FRAMEWORK","value":"GEVENT"}]}`)
				},
			})
			expect := func(conn *websocket.Conn, kind websocket.MessageType, want string) {
				t.Helper()
				gotKind, got, err := conn.Read(t.Context())
				if err != nil || gotKind != kind || string(got) != want {
					t.Fatalf("got %v %.40q (%d bytes), %v; want %v %.40q", gotKind, got, len(got), err, kind, want)
				}
			}
			var conns []*websocket.Conn
			for i := range 2 {
				options := &websocket.DialOptions{Host: ns.host()}
				conn, upgrade, err := websocket.Dial(t.Context(), ns.srv.router+"/chat", options) //nolint:bodyclose // conn owns it
				testenv.Must(t, err)
				equal(t, "the handshake's request IDs", len(upgrade.Header.Values("X-Fission-Request-ID")), 1)
				defer func() { _ = conn.CloseNow() }()
				conn.SetReadLimit(-1)
				expect(conn, websocket.MessageText, fmt.Sprint("clients: ", i+1))
				conns = append(conns, conn)
			}

			// A call that times out shows that the sockets have outlasted the timeout.
			ns.deploy(function{
				name: "clock", code: testdata(t, "actions.js"), spec: func(f *fissionv1.FunctionSpec) { f.FunctionTimeout = 2 },
			})
			ns.get("/clock/sleep/60000").want(t, 504)

			for _, size := range []int{0, 125, 126, 65535, 65536, 300_000} {
				for kind, unit := range map[websocket.MessageType]string{websocket.MessageText: "x", websocket.MessageBinary: "\xff"} {
					message := strings.Repeat(unit, size)
					w, err := conns[0].Writer(t.Context(), kind) // it sends the message in fragments
					testenv.Must(t, err)
					_, _ = io.WriteString(w, message[:size/2])
					_, _ = io.WriteString(w, message[size/2:])
					testenv.Must(t, w.Close())
					expect(conns[0], kind, message)
					expect(conns[1], kind, message)
				}
			}
			conns[0].CloseRead(t.Context())
			testenv.Must(t, conns[0].Ping(t.Context()))
			testenv.Must(t, conns[1].Close(websocket.StatusNormalClosure, ""))
		})
	}
}

func TestTimeoutReplacesAHungInstance(t *testing.T) {
	t.Parallel()
	ns := shared(t).tenant(t)
	ns.deploy(function{name: "w", code: testdata(t, "actions.js"), spec: func(f *fissionv1.FunctionSpec) {
		f.FunctionTimeout, f.Concurrency = 2, 1
	}})
	first := ns.get("/w").want(t, 200).body
	ns.get("/w/spin").want(t, 504, "timeout of 2s", "request id: ")
	second := ns.get("/w").want(t, 200).body
	equal(t, "the instance is new", second != first, true)

	t.Run("even when its caller has given up", func(t *testing.T) {
		ctx, giveUp := context.WithCancel(t.Context())
		marker := unique("spinning")
		go fetch(ctx, "GET", ns.srv.router+"/w/spin?say="+marker, nil, "Host", ns.host())
		ns.srv.awaitOutput(t, marker)
		giveUp()
		equal(t, "the instance is new", ns.get("/w").want(t, 200).body != second, true)
	})
}

func TestARequestIsNeverSentTwice(t *testing.T) {
	t.Parallel()
	ns := shared(t).tenant(t)
	ns.deploy(function{name: "w", code: testdata(t, "actions.js")})
	for action, cause := range map[string]string{"hangup": "broke off its answer", "exit": "exited with status 3"} {
		ns.get("/w").want(t, 200) // so that the next request finds a connection to reuse
		marker, laterMarker := unique("once"), unique("marker")
		ns.get("/w/"+action+"?say="+marker).want(t, 500, "error sending request to function", cause)
		ns.get("/w?say="+laterMarker).want(t, 200)
		ns.srv.awaitOutput(t, laterMarker)
		equal(t, "runs of "+action, strings.Count(ns.srv.output.String(), "line="+marker), 1)
	}
}

func TestOverloadIsRefusedFromABoundedQueue(t *testing.T) {
	t.Parallel()
	s := start(t, "--queue-depth", "3")
	ns := s.tenant(t)
	ns.deploy(function{name: "w", code: testdata(t, "actions.js"), spec: func(f *fissionv1.FunctionSpec) { f.Concurrency = 1 }})
	ns.deploy(function{name: "other", code: says("other")})
	running := ns.hold("/w")

	ctx, giveUp := context.WithCancel(t.Context())
	go fetch(ctx, "GET", s.router+"/w?say=abandoned", nil)
	s.awaitMetric(t, "tenon_queued_calls", 1)
	giveUp()
	s.awaitMetric(t, "tenon_queued_calls", 0)

	waiting := make(chan []answer)
	go func() { waiting <- concurrently(3, func() answer { return ns.get("/w") }) }()
	s.awaitMetric(t, "tenon_queued_calls", 3)
	equal(t, "Retry-After", ns.get("/w").want(t, 429).header.Get("Retry-After"), "1")
	ns.get("/other").want(t, 200)
	instance := running.release().want(t, 200).body
	equal(t, "waiting calls served", countBodies(t, <-waiting)[instance], 3)
	equal(t, "refusals counted", s.metric(t, `tenon_calls_total{code="429"}`), 1)
	omits(t, s.output.String(), "abandoned")
}
