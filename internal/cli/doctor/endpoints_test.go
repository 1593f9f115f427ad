package doctor

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
)

func TestCallerIsReadyOnlyIfTheListenerAnswers(t *testing.T) {
	answer := func(text string) func(net.Listener) error {
		return func(listener net.Listener) error {
			conn, err := listener.Accept()
			if err != nil {
				return err
			}
			defer conn.Close()
			_, err = io.WriteString(conn, text)
			return err
		}
	}
	for _, tt := range []struct {
		name  string
		serve func(net.Listener) error
		want  int
	}{
		{"the listener", greet, http.StatusOK},
		{"a proxy that hangs up", answer(""), http.StatusServiceUnavailable},
		{"a proxy that speaks for itself", answer("HTTP/1.1 503 Service Unavailable\r\n"), http.StatusServiceUnavailable},
		{"silence", func(net.Listener) error { return nil }, http.StatusServiceUnavailable},
	} {
		t.Run(tt.name, func(t *testing.T) {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			testenv.Must(t, err)
			defer listener.Close()
			go func() { _ = tt.serve(listener) }()
			got := httptest.NewRecorder()
			callHandler(listener.Addr().String())(got, nil)
			if got.Code != tt.want {
				t.Errorf("status = %d (%s), want %d", got.Code, got.Body, tt.want)
			}
		})
	}
}
