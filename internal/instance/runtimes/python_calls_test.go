package runtimes

import (
	"crypto/rand"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
)

// eachPythonEcho checks the ways in which a call reaches a function, each of which answers with the request's body.
func eachPythonEcho(t *testing.T, check func(*testing.T, *process)) {
	t.Helper()
	needsModule(t, "flask")
	for name, code := range map[string]string{
		"plain": "def main(event): return event.raw_body",
		"async": "async def main(event): return event.raw_body",
		"Flask": "import flask\ndef main(): return flask.request.get_data()",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			check(t, mustStart(t, Python, code))
		})
	}
}

func TestPythonCarriesEveryKindOfBody(t *testing.T) {
	t.Parallel()
	data := make([]byte, 3<<20)
	_, _ = rand.Read(data)
	large := string(data)
	eachPythonEcho(t, func(t *testing.T, p *process) {
		conn, replies := p.send("")
		for _, tt := range []struct{ method, rest, want string }{
			{"POST", "Transfer-Encoding: chunked\r\n\r\n1\r\na\r\nA\r\n0123456789\r\n0\r\nTrailer: x\r\n\r\n", "a0123456789"},
			{"HEAD", "Content-Length: 4\r\n\r\nhead", ""},
			{"GET", "1: \xff\r\nEmpty: \r\nCookie: \xff=%\r\n\r\n", ""},
			{"PUT", fmt.Sprintf("Content-Length: %d\r\n\r\n%s", len(large), large), large},
			{"PUT", fmt.Sprintf("Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", len(large), large), large},
			{"POST", "Long: " + strings.Repeat("x", 300<<10) + "\r\nContent-Length: 4\r\n\r\nlast", "last"},
		} {
			_, err := fmt.Fprintf(conn, "%s /%%ff?%%=%%zz&\xff&= HTTP/1.1\r\nHost: localhost\r\n%s", tt.method, tt.rest)
			testenv.Must(t, err)
			if got := bodyOf(t, replies, tt.method); got != tt.want {
				t.Errorf("%s gives %.50q, want %.50q\n%s", tt.method, got, tt.want, p.printed())
			}
		}
	})
}

func TestSlowCallersOfPythonHoldUpNobody(t *testing.T) {
	t.Parallel()
	eachPythonEcho(t, func(t *testing.T, p *process) {
		const head = "POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s"
		p.send("GET / HTTP/1.1\r\nHo")
		p.send(fmt.Sprintf(head, 4<<20, strings.Repeat("x", 4<<20))) // nobody reads the answer
		slow, replies := p.send(fmt.Sprintf(head, 4, "ha"))
		var callers sync.WaitGroup
		for i := range 20 {
			callers.Go(func() {
				for range 20 {
					contains(t, p.call("POST", "text/plain", strings.NewReader(fmt.Sprint(i))), fmt.Sprintf("<%d>", i))
				}
			})
		}
		callers.Wait()
		_, err := io.WriteString(slow, "lf")
		testenv.Must(t, err)
		if got := bodyOf(t, replies, "POST"); got != "half" || p.printed() != "" {
			t.Errorf("the slow call gives %q, and the log has %q", got, p.printed())
		}
	})
}

func TestPythonSkipsABodyThatIsNotRead(t *testing.T) {
	t.Parallel()
	p := mustStart(t, Python, "def main(): return 'early'")
	conn, replies := p.send("")
	for _, next := range []string{"POST / HTTP/1.1\r\nContent-Length: 4\r\n\r\nha", "lfPOST / HTTP/1.1\r\n\r\n"} {
		_, err := io.WriteString(conn, next)
		testenv.Must(t, err)
		contains(t, bodyOf(t, replies, "POST"), "early")
	}
}

func TestPythonCallsOverlapAndALoneOneHasTheMainThread(t *testing.T) {
	t.Parallel()
	p := mustStart(t, Python, `
import threading
everyone = threading.Barrier(8)
def main(event):
    if event.path == "/meet":
        everyone.wait()
    return "main" if threading.current_thread() is threading.main_thread() else "other"`)
	var senders []func(path string) func() string
	for range 8 {
		conn, replies := p.send("")
		senders = append(senders, func(path string) func() string {
			_, err := fmt.Fprintf(conn, "GET %s HTTP/1.1\r\n\r\n", path)
			testenv.Must(t, err)
			return func() string { return bodyOf(t, replies, "GET") }
		})
	}
	for range 20 {
		var answers []func() string
		for _, send := range senders {
			answers = append(answers, send("/meet"))
		}
		threads := ""
		for _, answer := range answers {
			threads += answer() + " "
		}
		if strings.Count(threads, "main") != 1 || strings.Count(threads, "other") != 7 {
			t.Fatalf("calls that overlap ran on: %s\n%s", threads, p.printed())
		}
		for _, send := range senders {
			contains(t, send("/")(), "main")
		}
	}
}

func TestPythonWritesALineWithNoEndAfterItsCall(t *testing.T) {
	t.Parallel()
	checkForms(t, Python, []form{
		{name: "a call", code: "def main(event): print('a', 'b', end='.')", logged: has("a b.a b.")},
		{name: "a stream", code: "def main(event): yield print('a', end='.')", logged: has("a.a.")},
	})
}

func TestPythonsParametersPickTheForm(t *testing.T) {
	t.Parallel()
	const decorated = "import functools\ndef keep(f): return functools.wraps(f)(lambda *arguments: f(*arguments))\n@keep\n"
	var forms []form
	for parameters, want := range map[string]string{
		"e": "Event", "e, c": "Event SimpleNamespace", "event=0, c=0, d=0": "Event SimpleNamespace int", "a=0": "int",
		"e, /, c=0, *rest, k=''": "Event int str tuple",
	} {
		code := "def main(" + parameters + "): return ' '.join(sorted(type(v).__name__ for v in locals().values()))"
		forms = append(forms,
			form{name: parameters, code: code, want: has("<" + want + ">")},
			form{name: "decorated " + parameters, code: decorated + code, want: has("<" + want + ">")})
	}
	checkForms(t, Python, append(forms, form{name: "three", code: "def main(a, b, c): pass", refused: has("must take no arguments")}))
}

// The runtime's shortcut for a query gives what the standard library does.
func FuzzPythonQuery(f *testing.F) {
	for _, query := range []string{"", "a=1&a=2&b", "&&=&a==b;c=d", "a+b=%41%zz", "\xff=\xc3\xa9"} {
		f.Add(query)
	}
	p := mustStart(f, Python, `
from urllib.parse import parse_qs
def main(event): return str(event.query_all == parse_qs(event.raw_body.decode("latin-1"), keep_blank_values=True))`)
	conn, replies := p.send("")
	f.Fuzz(func(t *testing.T, query string) {
		if strings.ContainsAny(query, " \r\n") {
			return // no URL has these
		}
		_, err := fmt.Fprintf(conn, "POST /?%s HTTP/1.1\r\nContent-Length: %d\r\n\r\n%[1]s", query, len(query))
		testenv.Must(t, err)
		contains(t, bodyOf(t, replies, "POST"), "True")
	})
}

func TestAMalformedRequestCostsPythonOneConnection(t *testing.T) {
	t.Parallel()
	p := mustStart(t, Python, "def main(event): return 'alive'")
	_, replies := p.send("nonsense\r\n\r\n")
	if rest, err := io.ReadAll(replies); err != nil || len(rest) > 0 {
		t.Errorf("got %q, %v", rest, err)
	}
	contains(t, p.get("/"), "<alive>")
}
