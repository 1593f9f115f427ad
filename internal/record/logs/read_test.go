package logs

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/base/output"
	"github.com/tenon-faas/tenon/internal/store/stream"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestLinesKeepWhatTheyWereGiven(t *testing.T) {
	w, s := newFixture(t, largeLimits()), Source{"acme", "f", "a pod.of \"ours\" >"}
	at := time.Now().UTC()
	writer := w.Open(s)
	writer.Add(at, Stderr, "", []byte(" é \x1b[2J\x00 \xff "))
	writer.Add(at, Stdout, "", nil)
	writer.Note("it crashed\r\nbadly\n")
	writer.Close()
	w.settle()
	var got []string
	for _, line := range w.read(s.query()) {
		got = append(got, fmt.Sprint(line.Time.Equal(at), line.Instance == s.Instance, " ", line.Stream, ":", line.Text))
	}
	if got, want := strings.Join(got, "|"), "true true stderr: é \x1b[2J\x00 \uFFFD |true true stdout:|true true system:it crashed|true "+
		"true system:badly"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestQueries(t *testing.T) {
	w, s := newFixture(t, largeLimits()), source("acme", "f")
	var since time.Time
	for first := 0; first < 1200; first += 100 {
		if first == 1100 {
			since = time.Now()
		}
		w.print(Source{s.Tenant, s.Function, fmt.Sprint("pod-", first%3)}, numbered(first, first+100, 1)...)
		w.print(source("acme", "g"), "another function")
		w.print(source("other", "f"), "another tenant")
		w.settle()
		if first == 500 {
			w.restartWriter()
		}
	}
	all := w.all(s)
	wantTexts(t, "all", all, numbered(0, 1200, 1)...)
	for _, c := range []struct {
		Query
		first, end int
	}{
		{Query{}, 200, 1200}, {Query{Limit: 1}, 1199, 1200}, {Query{Limit: 100}, 1100, 1200}, {Query{Limit: 701}, 499, 1200},
		{Query{Limit: 1 << 30}, 0, 1200}, {Query{Since: since}, 1100, 1200}, {Query{Since: since, Limit: 3}, 1197, 1200},
		{Query{After: all[41].Cursor, Limit: 100}, 42, 142}, {Query{After: all[99].Cursor, Limit: 1}, 100, 101},
		{Query{After: all[0].Cursor, Since: since, Limit: 2}, 1100, 1102}, {Query{After: all[1199].Cursor}, 0, 0},
	} {
		c.Tenant, c.Function = s.Tenant, s.Function
		wantTexts(t, fmt.Sprintf("%+v", c.Query), w.read(c.Query), numbered(c.first, c.end, 1)...)
	}
	for _, q := range []Query{
		{Tenant: "*", Function: "f"}, {Tenant: "acme", Function: "*"}, {Tenant: "acme", Function: ">"}, {Tenant: "acme"}, {},
	} {
		if lines := w.read(q); lines == nil || len(lines) > 0 {
			t.Errorf("%+v gave %#v", q, lines)
		}
	}
	for _, after := range []string{"x", "1", "1-", "-1-1", "1-1-1", "18446744073709551615-0"} {
		if _, err := w.Read(t.Context(), Query{After: after}); !errors.Is(err, ErrBadCursor) {
			t.Errorf("the cursor %q gave %v", after, err)
		}
	}

	testenv.Must(t, w.Forget(t.Context(), s.Tenant, s.Function))
	if got := fmt.Sprint(len(w.all(s)), len(w.all(source("acme", "g"))), len(w.all(source("other", "f")))); got != "0 12 12" {
		t.Errorf("after Forget, it and the others have %s lines", got)
	}
}

func TestAnAnswerIsBoundedInBytes(t *testing.T) {
	w, s := newFixture(t, largeLimits()), source("acme", "f")
	const fit = maxPageBytes / output.MaxLine
	for first := 0; first < 300; first += 100 {
		w.print(s, numbered(first, first+100, output.MaxLine)...)
		w.settle()
	}
	q := s.query()
	wantTexts(t, "the newest", w.read(q), numbered(300-fit, 300, output.MaxLine)...)
	q.After = "0-0"
	wantTexts(t, "the oldest", w.read(q), numbered(0, fit, output.MaxLine)...)
}

func TestFollowGivesEachLineOnceThroughAnOutage(t *testing.T) {
	w, s := newFixture(t, largeLimits()), source("acme", "f")
	w.print(s, "too old", "0")
	w.settle()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var got []Line
	enough := errors.New("enough")
	err := w.Follow(ctx, Query{Tenant: s.Tenant, Function: s.Function, Limit: 1}, func(lines []Line) error {
		got = append(got, lines...)
		switch len(got) {
		case 1:
			w.print(source("other", "f"), "another tenant")
			w.print(s, numbered(1, 50, 1)...)
		case 50:
			w.server.Close()
			w.print(s, numbered(50, 100, 1)...)
			testenv.Eventually(t, func() error {
				if _, err := w.Read(ctx, s.query()); !errors.Is(err, ErrUnavailable) {
					return fmt.Errorf("with storage away, Read gave %w", err)
				}
				return nil
			})
			w.startStorage()
		case 100:
			return enough
		}
		return nil
	})
	if !errors.Is(err, enough) {
		t.Errorf("Follow gave %v", err)
	}
	wantTexts(t, "followed", got, numbered(0, 100, 1)...)
}

func TestATenantsFollowersAreBounded(t *testing.T) {
	w := newFixture(t, largeLimits())
	w.read(Query{})
	ctx, cancel := context.WithCancel(t.Context())
	var following, ended sync.WaitGroup
	for range maxFollowers {
		following.Add(1)
		ended.Go(func() {
			if err := w.Follow(ctx, Query{Tenant: "acme"}, func([]Line) error { following.Done(); return nil }); !errors.Is(err,
				context.Canceled) {
				t.Errorf("a follower ended with %v", err)
			}
		})
	}
	following.Wait()
	admitted := errors.New("admitted")
	try := func(q Query, want error) {
		t.Helper()
		if err := w.Follow(t.Context(), q, func([]Line) error { return admitted }); !errors.Is(err, want) {
			t.Errorf("%s got %v, want %v", q.Tenant, err, want)
		}
	}
	try(Query{Tenant: "acme"}, ErrTooManyFollowers)
	try(Query{Tenant: "other"}, admitted)
	cancel()
	ended.Wait()
	try(Query{Tenant: "acme"}, admitted)
}

func TestWhatVersionOneStoredIsReadAndALaterOneIsNamed(t *testing.T) {
	w, s := newFixture(t, largeLimits()), source("acme", "f")
	w.read(s.query())
	for _, data := range []string{"1 0 0 \"pod-1\"\n1700000000000000000 stderr hello there\n", "2 something new\n"} {
		_, err := w.stream.Append(t.Context(), "acme.f.pod-1", "", []byte(data))
		testenv.Must(t, err)
	}
	lines := w.read(s.query())
	wantTexts(t, "lines", lines, "hello there", "lines cannot be shown: "+errFormat.Error())
	if want := (Line{"1-0", time.Unix(1_700_000_000, 0).UTC(), Stderr, "pod-1", "hello there", ""}); lines[0] != want {
		t.Errorf("got %+v, want %+v", lines[0], want)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte("1 5 7 \"pod\"\n12 stdout a b\n13 stderr \n"))
	f.Add([]byte("1 0 0 \"\"\n\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		h, lines, err := decode(stream.Message{Sequence: 9, Data: data})
		if err != nil {
			return
		}
		again := h.encode()
		for i, line := range lines {
			again = appendLine(again, line.Time, line.Stream, line.RequestID, []byte(line.Text))
			if line.Cursor != (cursor{9, i}).String() {
				t.Fatalf("line %d has the cursor %s", i, line.Cursor)
			}
		}
		if _, same, err := decode(stream.Message{Sequence: 9, Data: again}); err != nil || len(lines) == 0 ||
			fmt.Sprint(same) != fmt.Sprint(lines) {
			t.Errorf("%q became %q: %v", data, again, err)
		}
	})
}

func TestACallsLinesAreFoundAmongThoseOfOthers(t *testing.T) {
	w, s := newFixture(t, largeLimits()), source("acme", "f")
	const id = `a:"b`
	writer := w.Open(s)
	defer writer.Close()
	for i := range 3 * MaxLimit {
		if i%MaxLimit == 0 {
			writer.Add(time.Now(), Stderr, id, fmt.Append(nil, "own ", i/MaxLimit))
		}
		writer.Add(time.Now(), Stdout, id+"x", []byte("stderr:"+id+" of another"))
	}
	w.awaitStored(t.Context(), s.Tenant)
	q := s.query()
	q.RequestID = id
	var lines []Line
	testenv.Eventually(t, func() error {
		lines = w.read(q)
		if len(lines) < 3 {
			return fmt.Errorf("got %v", lines)
		}
		return nil
	})
	wantTexts(t, "all", lines, "own 0", "own 1", "own 2")
	testenv.Equal(t, "the stream and the id", lines[0].Stream+" "+lines[0].RequestID, "stderr "+id)
	q.Limit = 1
	wantTexts(t, "the newest", w.read(q), "own 2")
	q.After = lines[0].Cursor
	wantTexts(t, "the next", w.read(q), "own 1")

	q.After = lines[2].Cursor
	done := errors.New("done")
	err := w.Follow(t.Context(), q, func(lines []Line) error {
		if len(lines) > 0 {
			wantTexts(t, "followed", lines, "later")
			return done
		}
		writer.Add(time.Now(), Stdout, "", []byte("of no call"))
		writer.Add(time.Now(), Stdout, id, []byte("later"))
		return nil
	})
	if !errors.Is(err, done) {
		t.Error(err)
	}
}

func TestALineThatWasStoredWithoutAnIDKeepsItsText(t *testing.T) {
	line, err := parseLine("1 stdout a:b c\n")
	testenv.Must(t, err)
	testenv.Equal(t, "the line", line, Line{Time: time.Unix(0, 1).UTC(), Stream: Stdout, Text: "a:b c"})
}
