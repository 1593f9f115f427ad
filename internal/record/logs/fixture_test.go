package logs

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/pki"
	"github.com/tenon-faas/tenon/internal/store/stream"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// fixture is a Store that writes, with a storage server that a test can stop and start again.
type fixture struct {
	*Store
	t            *testing.T
	ca           *testenv.CA
	dir, address string
	server       *stream.Server
	stop         func()
	plans        *tenant.Plans
	part         tenant.Part
}

func largeLimits() Settings {
	return Settings{PerTenant: 16 << 20, Total: 1 << 30, Retention: time.Hour}
}

func newFixture(t *testing.T, settings Settings) *fixture {
	t.Parallel()
	w := &fixture{t: t, ca: testenv.NewCA(t), dir: t.TempDir(), address: "127.0.0.1:0"}
	w.startStorage()
	t.Cleanup(func() { w.server.Close() })
	w.startWriter(settings)
	t.Cleanup(func() { w.stop() })
	return w
}

func (w *fixture) startStorage() {
	config := w.ca.Identity(w.t, pki.Storage).Server(stream.Protocol, pki.Controller)
	testenv.Eventually(w.t, func() (err error) { // another test's client may have the port for a moment
		w.server, err = stream.Listen(w.dir, w.address, config, slog.New(slog.DiscardHandler))
		return err
	})
	w.address = w.server.Addr()
}

func (w *fixture) startWriter(settings Settings) {
	conn := stream.Dial(w.address, w.ca.Identity(w.t, pki.Controller).Client(stream.Protocol, pki.Storage))
	w.Store = New(conn, settings, slog.New(slog.DiscardHandler))
	w.plans = tenant.NewPlans(plan.Builtin(0))
	w.part = w.Retention(w.plans)
	stop := lifecycle.Start(context.Background(), w.Run)
	w.stop = func() { stop(); _ = conn.Close() }
}

func (w *fixture) restartWriter() {
	w.stop()
	w.startWriter(w.settings)
}

func source(tenant, function types.UID) Source { return Source{tenant, function, "pod-1"} }

func (s Source) query() Query { return Query{Tenant: s.Tenant, Function: s.Function, Limit: MaxLimit} }

// numbered returns the texts from first up to, but not including, end.
func numbered(first, end, width int) (texts []string) {
	for i := first; i < end; i++ {
		texts = append(texts, fmt.Sprintf("%0*d", width, i))
	}
	return texts
}

// print returns before the lines are stored.
func (w *fixture) print(s Source, texts ...string) {
	writer := w.Open(s)
	defer writer.Close()
	for _, text := range texts {
		writer.Add(time.Now(), Stdout, "", []byte(text))
	}
}

// settle waits until every line is stored and every outbox is released.
func (w *fixture) settle() {
	w.t.Helper()
	testenv.Eventually(w.t, func() error {
		w.mu.Lock()
		defer w.mu.Unlock()
		if len(w.outboxes) > 0 || w.buffered.Load() != 0 {
			return fmt.Errorf("%d outboxes hold %d bytes", len(w.outboxes), w.buffered.Load())
		}
		return nil
	})
}

func (w *fixture) read(q Query) (lines []Line) {
	w.t.Helper()
	testenv.Eventually(w.t, func() (err error) {
		lines, err = w.Read(w.t.Context(), q)
		return err
	})
	return lines
}

// all returns every line of a function, page by page.
func (w *fixture) all(s Source) (lines []Line) {
	w.t.Helper()
	for q := s.query(); ; {
		q.After = "0-0"
		if len(lines) > 0 {
			q.After = lines[len(lines)-1].Cursor
		}
		page := w.read(q)
		if len(page) == 0 {
			return lines
		}
		lines = append(lines, page...)
	}
}

func textsOf(lines []Line) (texts []string) {
	for _, line := range lines {
		texts = append(texts, line.Text)
	}
	return texts
}

func wantTexts(t *testing.T, what string, lines []Line, want ...string) {
	t.Helper()
	if got := textsOf(lines); !slices.Equal(got, want) {
		t.Errorf("%s: got %d lines, want %d:\n%.300q\n%.300q", what, len(got), len(want), strings.Join(got, "|"), strings.Join(want, "|"))
	}
}
