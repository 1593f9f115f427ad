package invoke_test

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/call/invoke"
)

type trackingRouter func(http.ResponseWriter, *http.Request)

func (f trackingRouter) ServeCall(w http.ResponseWriter, r *http.Request, target invoke.Target) {
	if target.Track {
		f(w, r)
	}
}

func refuses(status int, outcome string) trackingRouter {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set(invoke.OutcomeHeader, outcome)
		invoke.Refuse(w, apierror.New(status, "no"))
	}
}

func TestTheFateOfATrackedCallCrossesTheNetwork(t *testing.T) {
	for _, tt := range []struct {
		name   string
		router trackingRouter
		want   invoke.Fate
	}{
		{"the function fails", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(500) }, invoke.Delivered},
		{"it does not load", refuses(502, invoke.Failed), invoke.Undeliverable},
		{"over the rate", refuses(429, invoke.Unsent), invoke.Postponed},
		{"the router lacks the function", refuses(404, invoke.Failed), invoke.Postponed},
		{"the router dies first", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, invoke.Postponed},
		{"the caller stops during a long call", func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(http.StatusProcessing)
			<-r.Context().Done()
		}, invoke.Delivered},
	} {
		t.Run(tt.name, func(t *testing.T) {
			server := httptest.NewTLSServer(invoke.Handler(tt.router, http.NotFoundHandler()))
			defer server.Close()
			config := server.Client().Transport.(*http.Transport).TLSClientConfig
			remote := invoke.NewRemote(server.Listener.Addr().String(), config, slog.New(slog.DiscardHandler))
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			request := httptest.NewRequestWithContext(ctx, http.MethodPost, "/", http.NoBody)
			if _, got, err := invoke.Track(remote, request, invoke.Target{}, stop); got != tt.want {
				t.Errorf("the fate is %d (%v), want %d", got, err, tt.want)
			}
		})
	}
}
