package runtimes

import (
	"bufio"
	"context"
	"errors"
	"os/exec"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/tenon-faas/tenon/test/testenv"
)

func needsModule(t *testing.T, name string) {
	t.Helper()
	find := "import importlib.util, sys; sys.exit(not importlib.util.find_spec(sys.argv[1]))"
	if exec.CommandContext(t.Context(), testenv.Program(t, "python3"), "-I", "-c", find, name).Run() != nil {
		testenv.Missing(t, name+" for python3")
	}
}

func TestPythonAsFissionRunsIt(t *testing.T) {
	t.Parallel()
	needsModule(t, "flask")
	checkForms(t, Python, []form{
		{
			name: "logging.info", want: has("<ok>"), logged: has("INFO:root:seen"),
			code: "import logging\ndef main():\n logging.info('seen')\n return 'ok'",
		},
		{
			name: "the address of a static file", want: has("</static/a%20b/c.css?v=2>"),
			code: "import flask\ndef main(): return flask.url_for('static', filename='a b/c.css', v=2)",
		},
		{
			name: "no such address", want: has("status 500"), logged: has("BuildError"),
			code: "import flask\ndef main(): return flask.url_for('other')",
		},
		{
			name: "a package of Fission's image", refused: has("Fission's image comes with python-dateutil", "requirements.txt"),
			code: "raise ModuleNotFoundError('none', name='dateutil')",
		},
	})
}

func TestFlaskServesAStaticFolder(t *testing.T) {
	t.Parallel()
	needsModule(t, "flask")
	const main = "def main(): return 'the function'\n"
	p, err := start(t, Python, "", "", tree{
		"assets/a b.css": "p {}", "main.py": main + "import flask\nflask.current_app.static_folder = 'assets'",
	})
	testenv.Must(t, err)
	contains(t, p.get("/static/a%20b.css"), "status 200", "text/css", "<p {}>")
	contains(t, p.get("/static/absent"), "status 404")
	contains(t, p.get("/static/%2e%2e/main.py"), "status 404")
	contains(t, p.get("/statics"), "<the function>")
	contains(t, mustStart(t, Python, main).get("/static/a"), "<the function>")
}

const fastAPIFunction = `
import asyncio, logging, sqlite3
from fastapi import HTTPException
from fastapi.responses import PlainTextResponse, StreamingResponse
from starlette.background import BackgroundTask

loop, db, met = asyncio.get_running_loop(), sqlite3.connect(":memory:"), asyncio.Event()

async def parts(fail):
    yield "first\n"
    await met.wait()
    if fail:
        raise ValueError("halfway")
    while True:
        yield "more\n" * 1000

class Stream(StreamingResponse):
    async def __call__(self, *arguments):
        try:
            await super().__call__(*arguments)
        finally:
            print("the stream ended")

async def later():
    await asyncio.sleep(0.01)
    logging.getLogger("mine").info("afterwards")

async def main(request):
    path = request.url.path
    if path == "/teapot":
        raise HTTPException(418, "tea")
    if path == "/raise":
        raise KeyError("oh")
    if path == "/meet":
        met.set()
        return PlainTextResponse("met", 202, background=BackgroundTask(later))
    if path in ("/stream", "/broken"):
        return Stream(parts(path == "/broken"))
    if request.method == "GET":
        return path
    return [request.scope["path"], request.query_params.getlist("t"), request.cookies["a"], await request.json(),
            request.client.host, asyncio.get_running_loop() is loop, db.execute("select 1").fetchone()]
`

func TestTheFastAPIForm(t *testing.T) {
	needsModule(t, "fastapi")
	name, value, _ := strings.Cut(Variables("ghcr.io/fission/python-fastapi-env")[0], "=")
	t.Setenv(name, value)
	p := mustStart(t, Python, fastAPIFunction)
	for range 2 {
		contains(t, p.call("POST", "application/json", strings.NewReader(`{"n":1}`)), "application/json",
			`<["/a b",["1","2"],"1",{"n":1},"192.0.2.2",true,[1]]>`)
	}
	contains(t, p.get("/"), `<"/">`)
	contains(t, p.get("/docs"), `<"/docs">`)
	contains(t, p.get("/teapot"), "status 418", `{"detail":"tea"}`)
	contains(t, p.get("/raise"), "status 500")
	p.prints("KeyError: 'oh'")

	// A stream waits for another call, so the two must overlap.
	stream, err := p.client.Get("http://localhost/stream") //nolint:noctx // the runtime ends with the test
	testenv.Must(t, err)
	defer stream.Body.Close()
	lines := bufio.NewScanner(stream.Body)
	lines.Scan()
	contains(t, lines.Text(), "first")
	contains(t, p.get("/meet"), "status 202", "<met>")
	lines.Scan()
	contains(t, lines.Text(), "more")
	testenv.Must(t, stream.Body.Close())
	p.prints("the stream ended")
	p.prints("INFO:mine:afterwards")
	contains(t, p.get("/broken"), "unexpected EOF")

	contains(t, mustStart(t, Python, "def main(r): return {'method': r.method}").get("/"), `<{"method":"GET"}>`)
	_, err = start(t, Python, "", "def main(): pass", nil)
	if own, ok := errors.AsType[*CodeError](err); !ok || !strings.HasPrefix(own.Message, "the function must take one argument") {
		t.Errorf("the load gave %v", err)
	}
}

// socketClient is a WebSocket's client.
type socketClient struct {
	*websocket.Conn
	t testing.TB
}

func (p *process) upgrade() socketClient {
	p.t.Helper()
	options := &websocket.DialOptions{HTTPClient: p.client}
	conn, _, err := websocket.Dial(p.ctx, "ws://localhost/", options) //nolint:bodyclose // the socket owns it
	testenv.Must(p.t, err)
	p.t.Cleanup(func() { _ = conn.CloseNow() })
	return socketClient{conn, p.t}
}

func (s socketClient) send(text string) {
	s.t.Helper()
	testenv.Must(s.t, s.Write(context.Background(), websocket.MessageText, []byte(text)))
}

func (s socketClient) expect(want string) {
	s.t.Helper()
	if _, got, err := s.Read(context.Background()); err != nil || string(got) != want {
		s.t.Fatalf("got %q, %v; want %q", got, err, want)
	}
}

const socketFunction = `
import queue, time

def main(ws=None, clients=None):
    if ws is None:
        return "a page"
    task = ws.receive()
    if task == "poll":
        try:
            ws.receive_nowait()
        except queue.Empty:
            ws.send("nothing yet")
        while True:
            try:
                return ws.send("polled " + ws.receive_nowait())
            except queue.Empty:
                time.sleep(0.005)
    if task == "short":
        ws.set_max_message_length(4)
        ws.receive()
    try:
        while task == "feed":
            ws.send("tick")
            time.sleep(0.005)
    except EOFError:
        print("the feed ended")
    if task is None:
        print("closed with", ws.status)
`

func TestPythonSockets(t *testing.T) {
	t.Setenv("WSGI_FRAMEWORK", "GEVENT")
	for name, prelude := range map[string]string{
		"plain": "", "a default timeout": "import socket; socket.setdefaulttimeout(0.001)",
		"patched by gevent": "from gevent import monkey; monkey.patch_all()",
	} {
		t.Run(name, func(t *testing.T) {
			if strings.Contains(prelude, "gevent") {
				needsModule(t, "gevent")
			}
			p := mustStart(t, Python, prelude+socketFunction)
			poll, feed, short := p.upgrade(), p.upgrade(), p.upgrade()
			contains(t, p.get("/"), "<a page>")

			feed.send("feed")
			feed.expect("tick")
			pong := make(chan error, 1)
			ponged, stop := context.WithCancel(t.Context())
			go func() { pong <- feed.Ping(t.Context()); stop() }()
			for ponged.Err() == nil {
				feed.expect("tick")
			}
			testenv.Must(t, <-pong)
			_ = feed.Close(websocket.StatusGoingAway, "") // the log tells
			p.prints("the feed ended")
			_ = p.upgrade().Close(websocket.StatusGoingAway, "")
			p.prints("closed with 1001")

			poll.send("poll")
			poll.expect("nothing yet")
			poll.send("this")
			poll.expect("polled this")

			short.send("short")
			short.send("too long")
			if _, _, err := short.Read(t.Context()); websocket.CloseStatus(err) != websocket.StatusMessageTooBig {
				t.Errorf("got %v", err)
			}
		})
	}
}
