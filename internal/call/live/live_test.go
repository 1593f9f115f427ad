package live

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// hasFrom has the changes of the namespace shop from a moment on.
type hasFrom time.Time

func (h hasFrom) Has(c Change) bool { return c.Namespace == "shop" && !time.Now().Before(time.Time(h)) }

// processes serves requests in memory, by their host.
type processes map[string]Local

func (p processes) RoundTrip(r *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	p[r.URL.Host].ServeHTTP(recorder, r)
	return recorder.Result(), nil
}

func TestAwaitWaitsForEveryReadyProcess(t *testing.T) {
	for _, tt := range []struct {
		name string
		// lag is how long the second process takes to have the change, and readyFor how long both are ready.
		lag, readyFor time.Duration
		want          bool
		least         time.Duration
	}{
		{"the second lags", 2 * time.Second, time.Hour, true, 2 * time.Second},
		{"it never has the change", time.Hour, time.Hour, false, timeout},
		{"it stops being ready", time.Hour, time.Second, true, time.Second},
		{"none is ready", 0, 0, false, 0},
	} {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began := time.Now()
				routers := Peers{
					Client: &http.Client{Transport: processes{"a": {hasFrom(began)}, "b": {hasFrom(began.Add(tt.lag))}}},
					Addresses: func() []string {
						if time.Since(began) >= tt.readyFor {
							return nil
						}
						return []string{"a", "b"}
					},
				}
				got := Remote{routers}.Await(t.Context(), Change{Namespace: "shop"})
				if took := time.Since(began); got != tt.want || took < tt.least || took > timeout {
					t.Errorf("Await = %t after %s, want %t after %s to %s", got, took, tt.want, tt.least, timeout)
				}
			})
		})
	}
}
