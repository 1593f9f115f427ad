package logs

import (
	"errors"
	"fmt"
	"io"
	"math"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/test/testenv"
)

func (w *fixture) readInstance(s Source, span Span, ended <-chan struct{}) *InstanceReader {
	w.t.Helper()
	var r *InstanceReader
	testenv.Eventually(w.t, func() (err error) {
		r, err = w.ReadInstance(w.t.Context(), s.Tenant, s.Instance, span, ended)
		return err
	})
	return r
}

func (w *fixture) rest(r *InstanceReader) (all []Line) {
	w.t.Helper()
	defer r.Close()
	for {
		lines, err := r.Next(w.t.Context())
		if errors.Is(err, io.EOF) {
			return all
		}
		testenv.Must(w.t, err)
		all = append(all, lines...)
	}
}

func TestAnInstancesTailIsExactAmongLouderInstances(t *testing.T) {
	w, quiet, loud := newFixture(t, largeLimits()), Source{"acme", "f", "quiet"}, Source{"acme", "f", "loud"}
	const rounds, each, flood = 4, 5, 3000
	for i := range rounds {
		w.print(quiet, numbered(i*each, (i+1)*each, 1)...)
		w.print(loud, numbered(i*flood, (i+1)*flood, 1)...)
	}
	w.print(Source{"other", "f", "quiet"}, "another tenant's")
	w.settle()
	for _, tail := range []int64{0, 1, each, each + 1, 19, 20, 21, 5000, math.MaxInt64} {
		lines := w.rest(w.readInstance(quiet, Span{Tail: tail}, nil))
		wantTexts(t, fmt.Sprint("the last ", tail), lines, numbered(rounds*each-int(min(tail, rounds*each)), rounds*each, 1)...)
	}
	wantTexts(t, "more than a page", w.rest(w.readInstance(loud, Span{Tail: math.MaxInt64}, nil)), numbered(0, rounds*flood, 1)...)
	wantTexts(t, "an instance that has printed nothing", w.rest(w.readInstance(Source{"acme", "", "new"}, Span{Tail: 10}, nil)))

	since := time.Now()
	w.print(quiet, "later")
	w.settle()
	wantTexts(t, "since", w.rest(w.readInstance(quiet, Span{Tail: 10, Since: since}, nil)), "later")
}

func TestFollowingAnInstanceEndsWithItsLastLine(t *testing.T) {
	w, s, ended := newFixture(t, largeLimits()), source("acme", "f"), make(chan struct{})
	r := w.readInstance(s, Span{Tail: 10, Follow: true}, ended)
	w.print(s, "first")
	lines, err := r.Next(t.Context())
	testenv.Must(t, err)
	wantTexts(t, "while it runs", lines, "first")
	w.print(s, "last")
	close(ended)
	wantTexts(t, "at its end", w.rest(r), "last")

	for range maxFollowers {
		defer w.readInstance(s, Span{Follow: true}, nil).Close()
	}
	if _, err := w.ReadInstance(t.Context(), s.Tenant, s.Instance, Span{Follow: true}, nil); !errors.Is(err, ErrTooManyFollowers) {
		t.Errorf("one follower too many gets %v", err)
	}
}
