package main

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func TestOnlyTheFunctionsOwnAnswerCounts(t *testing.T) {
	type answer struct {
		status int
		body   string
	}
	hangUp, own, noRoute := answer{}, answer{http.StatusOK, "mine"}, answer{http.StatusNotFound, ""}
	for _, tt := range []struct {
		name      string
		answers   []answer
		young, ok bool
	}{
		{"its own", []answer{own}, false, true},
		{"another function's", []answer{{http.StatusOK, "theirs"}, own}, true, false},
		{"a refusal", []answer{{http.StatusServiceUnavailable, ""}, own}, true, false},
		{"a broken connection", []answer{hangUp, own}, true, false},
		{"a route that has yet to come", []answer{noRoute, noRoute, own}, true, true},
		{"a route that has gone", []answer{noRoute, own}, false, false},
	} {
		t.Run(tt.name, func(t *testing.T) {
			var calls atomic.Int64
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				next := tt.answers[calls.Add(1)-1]
				if next == hangUp {
					panic(http.ErrAbortHandler)
				}
				w.WriteHeader(next.status)
				_, _ = io.WriteString(w, next.body)
			}))
			defer server.Close()
			var routedBy time.Time
			if tt.young {
				routedBy = time.Now().Add(time.Hour)
			}
			if _, err := timeAnswer(t.Context(), server.URL, "mine", routedBy); (err == nil) != tt.ok {
				t.Errorf("got the error %v, want success to be %t", err, tt.ok)
			}
		})
	}
}

func TestInstallationsAlternate(t *testing.T) {
	clock := 0
	ours, theirs, err := alternate(t.Context(), comparison{&platform{}, &platform{}}, 3,
		func(*platform, context.Context) (sampler[int], error) {
			return func() (int, error) {
				clock++
				return clock, nil
			}, nil
		})
	if err != nil || !slices.Equal(ours, []int{1, 3, 5}) || !slices.Equal(theirs, []int{2, 4, 6}) {
		t.Errorf("got %v and %v, and the error %v; want them to alternate", ours, theirs, err)
	}
}

func TestRateRowSaysWhatItComparesWith(t *testing.T) {
	ours := []float64{9000, 6000, 8000}
	if r := rateRow("", ours, nil); !r.met || !strings.Contains(r.measured, "recorded") {
		t.Errorf("with no Fission: %v; want it met, against a recorded figure", r)
	}
	if r := rateRow("", ours, []float64{3100, 2100, 2000}); r.met || !strings.HasPrefix(r.measured, "2.90 ×") ||
		strings.Contains(r.measured, "recorded") {
		t.Errorf("with a Fission: %v; want it missed, by the median of the rounds' ratios", r)
	}
}
