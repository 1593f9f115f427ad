package invoke

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"sync/atomic"
	"time"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/redial"
)

const (
	// targetHeader carries the Target, as JSON.
	targetHeader = "X-Tenon-Target"
	maxIdleConns = 256
	// dialTries makes it unlikely that every try of a dial leads to a router that has just stopped.
	dialTries = 10
	// redialTimeout is how long a call waits while no router takes connections.
	redialTimeout = 2 * time.Second
	// idleTimeout is shorter than a router's, so that the router never closes a connection that is about to be used.
	idleTimeout = 15 * time.Second
)

// Handler serves the calls that a [Remote] sends, at a router. It passes other requests to next.
func Handler(router Router, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var target Target
		if json.Unmarshal([]byte(r.Header.Get(targetHeader)), &target) != nil {
			next.ServeHTTP(w, r)
			return
		}
		r.Header.Del(targetHeader)
		r.RemoteAddr = target.From
		router.ServeCall(w, r, target)
	})
}

// Remote sends calls to the routers of a cluster. It implements [Router].
type Remote struct {
	address string
	// once opens a connection for each call, because a transport sends a GET again if a reused connection dies. reusing
	// is for the calls that are Repeatable.
	once, reusing *http.Transport
	log           *slog.Logger
}

// NewRemote returns a Remote for the routers' Service at address.
func NewRemote(address string, config *tls.Config, log *slog.Logger) *Remote {
	dial := redial.New(config, redial.Limit{Tries: dialTries, Timeout: redialTimeout}).Dial
	return &Remote{
		address: address, log: log,
		once: &http.Transport{DialTLSContext: dial, DisableCompression: true, DisableKeepAlives: true},
		reusing: &http.Transport{
			DialTLSContext: dial, DisableCompression: true,
			MaxIdleConnsPerHost: maxIdleConns, IdleConnTimeout: idleTimeout,
		},
	}
}

// ServeCall implements [Router].
func (r *Remote) ServeCall(w http.ResponseWriter, req *http.Request, target Target) {
	target.From = req.RemoteAddr
	id := RequestID(req.Header) // chosen here, so that the refusal has one too if no router answers
	encoded, _ := json.Marshal(target)
	_ = http.NewResponseController(w).EnableFullDuplex()
	body := &watchedBody{ReadCloser: req.Body}
	if req.ContentLength != 0 {
		req = req.WithContext(req.Context())
		req.Body = body
	}
	// In full duplex, net/http cannot go on to the next request after one whose body was left unread.
	closeIfUnread := func() {
		if req.ContentLength != 0 && !body.ended.Load() {
			w.Header().Set("Connection", "close")
		}
	}
	transport := r.once
	if target.Repeatable {
		transport = r.reusing
	}
	proxy := httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1, ErrorLog: slog.NewLogLogger(r.log.Handler(), slog.LevelDebug),
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme = "https"
			p.Out.URL.Host = r.address
			p.Out.URL.RawQuery = p.In.URL.RawQuery
			p.Out.Header.Set(RequestIDHeader, id)
			p.Out.Header.Set(targetHeader, string(encoded))
			for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
				p.Out.Header[name] = p.In.Header[name] // the router decides whether to trust them
			}
		},
		ModifyResponse: func(response *http.Response) error {
			closeIfUnread()
			w.Header().Del(RequestIDHeader) // or the answer would have it twice
			response.Header.Set(RequestIDHeader, id)
			if _, ok := response.Header["Content-Type"]; !ok {
				w.Header()["Content-Type"] = nil // or net/http would guess one
			}
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			closeIfUnread()
			if req.Context().Err() == nil {
				r.log.Warn("no router answered", "namespace", target.Tenant, "error", err)
			}
			w.Header().Set(RequestIDHeader, id)
			Refuse(w, apierror.New(http.StatusBadGateway,
				"the function could not be reached, as no router answered; try again in a moment"))
		},
	}
	proxy.ServeHTTP(w, req)
}

// watchedBody records whether a request's body has been read to its end.
type watchedBody struct {
	io.ReadCloser
	ended atomic.Bool
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if errors.Is(err, io.EOF) {
		b.ended.Store(true)
	}
	return n, err
}
