package invoke_test

import (
	"bufio"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/tenon-faas/tenon/internal/call/invoke"
	"github.com/tenon-faas/tenon/test/testenv"
)

// In full duplex, net/http cannot go on to the next request after one whose body was left unread.
func TestAnAnswerBeforeTheBodysEndClosesTheConnection(t *testing.T) {
	router := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/reads" {
			_, _ = io.Copy(io.Discard, r.Body)
		}
		w.Header().Set("Connection", "close")
		w.WriteHeader(http.StatusTeapot)
	}))
	defer router.Close()
	config := router.Client().Transport.(*http.Transport).TLSClientConfig
	remote := invoke.NewRemote(router.Listener.Addr().String(), config, slog.New(slog.DiscardHandler))
	console := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		remote.ServeCall(w, r, invoke.Target{})
	}))
	defer console.Close()

	for request, closes := range map[string]bool{
		"POST /reads HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\nab":  false,
		"POST /refuses HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\na": true,
	} {
		conn, err := net.Dial("tcp", console.Listener.Addr().String())
		testenv.Must(t, err)
		_, err = io.WriteString(conn, request)
		testenv.Must(t, err)
		answer, err := http.ReadResponse(bufio.NewReader(conn), nil)
		testenv.Must(t, err)
		if answer.StatusCode != http.StatusTeapot || answer.Close != closes {
			t.Errorf("%q: got %s, and Close is %t", request, answer.Status, answer.Close)
		}
		_, _ = conn.Close(), answer.Body.Close()
	}
}

func TestAnAnswerHasOneRequestIDWhetherOrNotARouterAnswers(t *testing.T) {
	router := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/dies" {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set(invoke.RequestIDHeader, r.Header.Get(invoke.RequestIDHeader))
		_, _ = io.WriteString(w, r.Header.Get(invoke.RequestIDHeader))
	}))
	defer router.Close()
	config := router.Client().Transport.(*http.Transport).TLSClientConfig
	remote := invoke.NewRemote(router.Listener.Addr().String(), config, slog.New(slog.DiscardHandler))
	for path, status := range map[string]int{"/": http.StatusOK, "/dies": http.StatusBadGateway} {
		answer := httptest.NewRecorder()
		answer.Header().Set(invoke.RequestIDHeader, "mine") // as the console does
		request := httptest.NewRequest(http.MethodGet, path, nil)
		request.Header.Set(invoke.RequestIDHeader, "mine")
		remote.ServeCall(answer, request, invoke.Target{})
		ids := answer.Header()[invoke.RequestIDHeader]
		if answer.Code != status || len(ids) != 1 || ids[0] != "mine" || status == http.StatusOK && answer.Body.String() != "mine" {
			t.Errorf("%s: got %d %q, with the IDs %q", path, answer.Code, answer.Body, ids)
		}
	}
}
