package runtimes

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
)

func eachLanguage(t *testing.T, code map[Language]string, check func(*testing.T, *process)) {
	t.Helper()
	for language, source := range code {
		t.Run(string(language), func(t *testing.T) {
			t.Parallel()
			check(t, mustStart(t, language, source))
		})
	}
}

func echoes() map[Language]string {
	return map[Language]string{
		PHP:  `<?php function handler($event) { return $event["body"]; }`,
		Ruby: "def handler(event) = event.raw_body",
	}
}

func (p *process) send(request string) (net.Conn, *bufio.Reader) {
	conn, err := net.Dial("unix", p.socket)
	testenv.Must(p.t, err)
	p.t.Cleanup(func() { _ = conn.Close() })
	_, err = io.WriteString(conn, request)
	testenv.Must(p.t, err)
	return conn, bufio.NewReader(conn)
}

func bodyOf(t *testing.T, replies *bufio.Reader, method string) string {
	t.Helper()
	response, err := http.ReadResponse(replies, &http.Request{Method: method})
	testenv.Must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	testenv.Must(t, err)
	return string(body)
}

func TestLargeBodies(t *testing.T) {
	t.Parallel()
	data := make([]byte, 5<<20)
	_, _ = rand.Read(data)
	script := map[Language]string{PHP: `<?php class Apart {} echo $request->getBody();`}
	for _, code := range []map[Language]string{echoes(), script} {
		eachLanguage(t, code, func(t *testing.T, p *process) {
			sized, chunked := strings.NewReader(string(data)), io.MultiReader(strings.NewReader(string(data)))
			for _, body := range []io.Reader{sized, chunked} {
				if got := p.call("PUT", "image/png", body); !strings.HasSuffix(got, "<"+string(data)+">") {
					t.Errorf("%d bytes came back as %d: %.100q", len(data), len(got), got)
				}
			}
		})
	}
}

func TestOneConnectionCarriesManyCalls(t *testing.T) {
	t.Parallel()
	eachLanguage(t, echoes(), func(t *testing.T, p *process) {
		conn, replies := p.send("")
		for _, tt := range []struct{ method, rest, want string }{
			{"POST", "Transfer-Encoding: chunked\r\n\r\n1\r\na\r\nA\r\n0123456789\r\n0\r\nTrailer: x\r\n\r\n", "a0123456789"},
			{"HEAD", "Content-Length: 4\r\n\r\nhead", ""},
			{"GET", "1: \xff\r\nEmpty: \r\nCookie: \xff=%\r\n\r\n", ""},
			{"PATCH", "Content-Length: 4\r\n\r\nlast", "last"},
		} {
			_, err := fmt.Fprintf(conn, "%s /%%ff?%%=%%zz&\xff&= HTTP/1.1\r\nHost: localhost\r\n%s", tt.method, tt.rest)
			testenv.Must(t, err)
			if got := bodyOf(t, replies, tt.method); got != tt.want {
				t.Errorf("%s gives %q, want %q\n%s", tt.method, got, tt.want, p.printed())
			}
		}
	})
}

func TestSlowCallersHoldUpNobody(t *testing.T) {
	t.Parallel()
	eachLanguage(t, echoes(), func(t *testing.T, p *process) {
		const head = "POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s"
		slow, replies := p.send(fmt.Sprintf(head, 4, "ha"))
		deaf, _ := p.send(fmt.Sprintf(head, 4<<20, strings.Repeat("x", 4<<20)))
		gone, _ := p.send(fmt.Sprintf(head, 4, "ha"))
		testenv.Must(t, gone.Close())
		var callers sync.WaitGroup
		for i := range 50 {
			callers.Go(func() {
				contains(t, p.call("POST", "text/plain", strings.NewReader(fmt.Sprint(i))), fmt.Sprintf("<%d>", i))
			})
		}
		callers.Wait()
		testenv.Must(t, deaf.Close())
		_, err := io.WriteString(slow, "lf")
		testenv.Must(t, err)
		if got := bodyOf(t, replies, "POST"); got != "half" || p.printed() != "" {
			t.Errorf("the slow call gives %q, and the log has %q", got, p.printed())
		}
	})
}

func TestAPartIsSentBeforeTheNextIsMade(t *testing.T) {
	t.Parallel()
	eachLanguage(t, map[Language]string{
		PHP: `<?php function handler($e) { yield "first\n"; while (!file_exists($e["body"])) usleep(1000); yield "second\n"; }`,
		Ruby: `def handler(event) = Enumerator.new { |out| out << "first\n"; sleep 0.001 until File.exist?(event.body); ` +
			`out << "second\n" }`,
	}, func(t *testing.T, p *process) {
		signal := filepath.Join(t.TempDir(), "go on")
		response, err := p.open("POST", "text/plain", strings.NewReader(signal))
		testenv.Must(t, err)
		defer response.Body.Close()
		lines := bufio.NewReader(response.Body)
		for _, want := range []string{"first\n", "second\n"} {
			if got, err := lines.ReadString('\n'); got != want {
				t.Fatalf("got %q, %v; want %q", got, err, want)
			}
			testenv.Must(t, os.WriteFile(signal, nil, 0o644))
		}
	})
}

func TestRubyRunsCallsAtOnce(t *testing.T) {
	t.Parallel()
	p := mustStart(t, Ruby, "ARRIVED = Queue.new\ndef handler = (ARRIVED << 1; sleep 0.001 while ARRIVED.size < 8; 'met')")
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() { contains(t, p.call("GET", "", nil), "<met>") })
	}
	callers.Wait()
}

func TestRanOutOfMemory(t *testing.T) {
	t.Parallel()
	for language, code := range map[Language]string{
		PHP:  `<?php function handler() { return str_repeat("x", 1 << 60); }`,
		Ruby: "def handler = 'x' * (1 << 60)",
	} {
		p := mustStart(t, language, code)
		if language.RanOutOfMemory(p.printed()) {
			t.Errorf("%s is out of memory before its first call", language)
		}
		if got := p.call("POST", "", nil); !language.RanOutOfMemory(p.printed()) {
			t.Errorf("%s gives %q, and prints %q", language, got, p.printed())
		}
	}
}

func TestABodyWithNoTypeGetsOne(t *testing.T) {
	t.Parallel()
	eachLanguage(t, echoes(), func(t *testing.T, p *process) {
		for body, want := range map[string]string{
			"zoë <b>": "text/plain; charset=utf-8", "\n<!DOCTYPE html>": "text/html; charset=utf-8",
			strings.Repeat("é", 2<<20): "text/plain",
			"\x89PNG":                  "application/octet-stream", "a\x00": "application/octet-stream",
		} {
			contains(t, p.call("POST", "", strings.NewReader(body)), "Content-Type: "+want)
		}
	})
}

// The callers keep their connections open, and there are more of them than PHP takes at once.
func TestPHPWithManyConnections(t *testing.T) {
	t.Parallel()
	eachLanguage(t, map[Language]string{PHP: echoes()[PHP]}, func(t *testing.T, p *process) {
		for range 1100 {
			_, replies := p.send("POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\nhi")
			if got := bodyOf(t, replies, "POST"); got != "hi" {
				t.Fatalf("got %q\n%s", got, p.printed())
			}
		}
	})
}

// Whatever a caller sends as a form, the handler runs and nothing is logged.
func FuzzForms(f *testing.F) {
	for _, body := range []string{
		multipartBody, "a[][x]=1&a[b]=2&a=3&a[]=4", "[=%&]=%ff&%ff[%ff]&=&a[", "a" + strings.Repeat("[a]", 200) + "=1", "--xyz--",
		"--xyz\r\n\r\n\r\n--xyz",
		strings.NewReplacer("tags[]", "a"+strings.Repeat("[a]", 200), "photo", "\xff[", "é", "\xff").Replace(multipartBody),
	} {
		f.Add(body)
	}
	processes := []*process{
		mustStart(f, PHP, phpHello),
		mustStart(f, Ruby, "def handler(event, context) = context.request.params && 'found'"),
	}
	f.Fuzz(func(t *testing.T, body string) {
		for _, p := range processes {
			for _, contentType := range []string{multipartType, "application/x-www-form-urlencoded"} {
				if got := p.call("POST", contentType, strings.NewReader(body)); !strings.HasSuffix(got, "<found>") || p.printed() != "" {
					t.Fatalf("as %s it gives %s\n%s", contentType, got, p.printed())
				}
			}
		}
	})
}
