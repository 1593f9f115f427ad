package selfservice

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
)

func TestARequestOverTheRateIsSentAgain(t *testing.T) {
	for _, tt := range []struct {
		name, path, retryAfter string
		wantRequests           int64
	}{
		{"a change", "/functions", "1", 2},
		{"a call", "/functions/f/invoke", "1", 1},
		{"a long wait", "/functions", "3600", 1},
		{"no Retry-After", "/functions", "", 1},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			var requests atomic.Int64
			console := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if requests.Add(1) > 1 {
					_, _ = io.Copy(w, r.Body)
					return
				}
				w.Header().Set("Retry-After", tt.retryAfter)
				http.Error(w, `{"error":"slow down"}`, http.StatusTooManyRequests)
			}))
			defer console.Close()
			var echo string
			_, err := (&client{url: console.URL}).call(t.Context(), "POST", tt.path, "the body", &echo)
			ok := exitsWith(err, exitUnavailable)
			if tt.wantRequests > 1 {
				ok = err == nil && echo == "the body"
			}
			if !ok || requests.Load() != tt.wantRequests {
				t.Errorf("got %q and %v after %d requests, want %d requests", echo, err, requests.Load(), tt.wantRequests)
			}
		})
	}
}
