package netstack

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"

	"github.com/tenon-faas/tenon/internal/tenant/egress"
)

// NewProxy returns an HTTP proxy, with CONNECT, that goes out through dial. A
// tunnel lasts no longer than its request's context.
func NewProxy(dial egress.Dial) http.Handler {
	forward := &httputil.ReverseProxy{
		Rewrite: func(*httputil.ProxyRequest) {},
		// A kept connection would outlive a change of rules.
		Transport:    &http.Transport{DialContext: dial, DisableKeepAlives: true, DisableCompression: true},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) { refuse(w, err) },
		ErrorLog:     slog.NewLogLogger(slog.DiscardHandler, slog.LevelDebug),
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodConnect {
			tunnel(w, r, dial)
		} else {
			forward.ServeHTTP(w, r)
		}
	})
}

func tunnel(w http.ResponseWriter, r *http.Request, dial egress.Dial) {
	outside, err := dial(r.Context(), "tcp", r.Host)
	if err != nil {
		refuse(w, err)
		return
	}
	defer outside.Close()
	inside, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		refuse(w, err)
		return
	}
	defer inside.Close()
	if _, err := io.WriteString(inside, "HTTP/1.1 200 OK\r\n\r\n"); err != nil {
		return
	}
	if _, err := io.CopyN(outside, buffered, int64(buffered.Reader.Buffered())); err != nil {
		return
	}
	splice(r.Context(), inside, outside)
}

func refuse(w http.ResponseWriter, err error) {
	status := http.StatusBadGateway
	if errors.Is(err, egress.ErrRefused) {
		status = http.StatusForbidden
	}
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		err = errors.New(dns.Name + ": " + dns.Err) // without the address of the machine's name server
	}
	http.Error(w, "tenon: "+err.Error(), status)
}
