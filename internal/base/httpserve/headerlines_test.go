package httpserve

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/test/testenv"
)

// post returns a request with that many header lines.
func post(lines int, value, body string) string {
	return fmt.Sprintf("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n%s\r\n%s",
		len(body), strings.Repeat("A: "+value+"\r\n", lines-2), body)
}

func TestTheNumberOfHeaderLinesIsLimited(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	handler := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })
	stop := Clients{Max: 100, Timeout: time.Hour}.Serve(listener, handler, slog.New(slog.DiscardHandler))
	defer stop(context.Background())

	long := strings.Repeat("b", 100) // so that a head takes several reads
	allowed := []string{
		post(maxHeaderLines, "b", ""), post(2, "", strings.Repeat("x\n", 1000)),
		post(maxHeaderLines, long, strings.Repeat("x\n", 50_000)), post(maxHeaderLines, "b", ""),
	}
	for name, refused := range map[string]string{
		"one too many":     post(maxHeaderLines+1, "b", ""),
		"in several reads": post(maxHeaderLines+1, long, ""),
		"thousands":        post(8000, "b", ""),
		"with no end":      "GET / HTTP/1.1\n" + strings.Repeat("A:\n", 8000),
		"folded":           "GET / HTTP/1.1\r\nA: b\r\n" + strings.Repeat(" \r\n", 8000),
	} {
		for before := range len(allowed) + 1 {
			t.Run(fmt.Sprintf("%s, after %d requests", name, before), func(t *testing.T) {
				conn, err := net.Dial("tcp", listener.Addr().String())
				testenv.Must(t, err)
				defer conn.Close()
				_ = conn.SetDeadline(time.Now().Add(time.Minute))
				answers := bufio.NewReader(conn)
				exchange := func(request string, status int, text string) {
					_, err := io.WriteString(conn, request)
					testenv.Must(t, err)
					response, err := http.ReadResponse(answers, nil)
					testenv.Must(t, err)
					defer response.Body.Close()
					body, err := io.ReadAll(response.Body)
					if err != nil || response.StatusCode != status || !strings.Contains(string(body), text) {
						t.Fatalf("got %d %q, %v; want %d", response.StatusCode, body, err, status)
					}
				}
				for _, request := range allowed[:before] {
					exchange(request, http.StatusOK, "")
				}
				exchange(refused, http.StatusRequestHeaderFieldsTooLarge, "over 200 header lines")
			})
		}
	}
}

func FuzzLinesCountTheSameHoweverTheyAreRead(f *testing.F) {
	for _, lines := range []uint16{2, maxHeaderLines, maxHeaderLines + 1} {
		for _, size := range []uint16{0, 1, 6, readAhead} {
			f.Add(lines, size)
		}
	}
	f.Fuzz(func(t *testing.T, lines, size uint16) {
		body := strings.Repeat("x\n", 300)
		request := post(max(int(lines), 2), "b", body)
		var counter lineCounter
		for range 2 {
			for at := 0; at < len(request); at += int(size) + 1 {
				counter.scan([]byte(request[at:min(at+int(size)+1, len(request))]), at < len(request)-len(body))
			}
		}
		if counter.exceeded() != (lines > maxHeaderLines) {
			t.Errorf("%d lines, in reads of %d bytes: exceeded is %t", lines, int(size)+1, counter.exceeded())
		}
	})
}
