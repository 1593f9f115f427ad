package session

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/store/stream"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// world is a JetStream, and the stores of two consoles on it.
type world struct {
	t      *testing.T
	dir    string
	size   int64
	server *stream.Server
	conn   *stream.Conn
	a, b   *Store
}

func newWorld(t *testing.T, size int64) *world {
	t.Parallel()
	w := &world{t: t, dir: t.TempDir(), size: size}
	w.start()
	t.Cleanup(w.stop)
	return w
}

func (w *world) start() {
	server, err := stream.Embed(w.dir, slog.New(slog.DiscardHandler))
	testenv.Must(w.t, err)
	w.server, w.conn = server, server.Connect()
	w.a, w.b = w.store("operator's token"), w.store("operator's token")
}

func (w *world) stop() {
	_ = w.conn.Close()
	w.server.Close()
}

func (w *world) store(operatorToken string) *Store {
	return newStore(w.conn, operatorToken, w.size, slog.New(slog.DiscardHandler))
}

func (w *world) create(owner string, session Session) Key {
	w.t.Helper()
	key, err := w.a.Create(w.t.Context(), owner, &session)
	testenv.Must(w.t, err)
	return key
}

// alive counts the keys whose sessions the second console knows.
func (w *world) alive(keys ...Key) (count int) {
	w.t.Helper()
	for _, key := range keys {
		_, err := w.b.Get(w.t.Context(), key)
		if !errors.Is(err, ErrEnded) {
			testenv.Must(w.t, err)
			count++
		}
	}
	return count
}

func TestSignOutHoldsOnEveryConsoleAndAfterARestart(t *testing.T) {
	w := newWorld(t, totalBytes)
	leaving, staying := w.create("ann", Session{}), w.create("ann", Session{})
	testenv.Must(t, w.a.SignOut(t.Context(), leaving, &provider{}))
	for _, when := range []string{"at once", "after a restart"} {
		if w.alive(leaving) != 0 || w.alive(staying) != 1 {
			t.Errorf("%s: want only the session that was not signed out", when)
		}
		w.stop()
		w.start()
	}
}

func TestNoWriteUndoesASignOut(t *testing.T) {
	w := newWorld(t, totalBytes)
	for round := range 20 {
		key := w.create(fmt.Sprint(round), Session{})
		var writers sync.WaitGroup
		for range 4 {
			writers.Go(func() { _, _ = w.b.Update(t.Context(), key, func(s *Session) { s.Team += "x" }) })
		}
		err := w.a.SignOut(t.Context(), key, &provider{})
		writers.Wait()
		if err != nil || w.alive(key) != 0 {
			t.Fatalf("round %d: the session outlasted its sign-out, which gave %v", round, err)
		}
	}
}

func TestASignOutThatIsNotStoredIsNoSuccess(t *testing.T) {
	w := newWorld(t, totalBytes)
	key := w.create("ann", Session{})
	w.stop()
	err := w.a.SignOut(t.Context(), key, &provider{})
	w.start()
	if !apierror.HasStatus(err, http.StatusServiceUnavailable) {
		t.Errorf("signing out with no store gave %v, want 503", err)
	}
}

func TestTheStreamTellsNothing(t *testing.T) {
	w := newWorld(t, totalBytes)
	key := w.create("ann@example.com", Session{Token: "the-token", Name: "ann@example.com"})
	records, err := w.a.stream.ReadAll(t.Context(), 1)
	if err != nil || len(records) != 1 {
		t.Fatalf("the stream has %d records (%v), want 1", len(records), err)
	}
	stored := append(records[0].Data, records[0].Subject...)
	for _, secret := range []string{"the-token", "ann@example.com", key.Secret} {
		if bytes.Contains(stored, []byte(secret)) {
			t.Errorf("the stream holds %q", secret)
		}
	}
	if w.a.decrypt(Key{Owner: key.Owner}, records[0].Data) != nil {
		t.Error("the operator's token opens a record without the browser's secret")
	}
	if _, err := w.store("a new token").Get(t.Context(), key); !errors.Is(err, ErrEnded) {
		t.Errorf("after the operator's token was replaced: %v, want the session to have ended", err)
	}
}

func TestSessionsEndByThemselves(t *testing.T) {
	w := newWorld(t, totalBytes)
	old := w.create("ann", Session{Grant: &Grant{RefreshToken: "0", Expiry: time.Now().Add(time.Hour)}})
	_, err := w.a.Update(t.Context(), old, func(s *Session) { s.Until = s.Until.Add(-Lifetime) })
	testenv.Must(t, err)
	if w.alive(old) != 0 {
		t.Error("a session outlasts its lifetime")
	}
	if w.alive(w.create("ann", Session{Grant: &Grant{Expiry: time.Now()}})) != 0 {
		t.Error("a session with no refresh token outlasts its grant")
	}
}

func TestAPersonDisplacesOnlyTheirOwnSessions(t *testing.T) {
	w := newWorld(t, totalBytes)
	modest := w.create("modest", Session{})
	var greedy []Key
	for range MaxPerOwner + 5 {
		greedy = append(greedy, w.create("greedy", Session{}))
	}
	if w.alive(modest) != 1 || w.alive(greedy[:5]...) != 0 || w.alive(greedy[5:]...) != MaxPerOwner {
		t.Errorf("want the modest person's session, and the greedy one's newest %d", MaxPerOwner)
	}
	var err error
	for try := 0; err == nil && try < 100*writeBurst; try++ {
		_, err = w.a.Create(t.Context(), "greedy", &Session{})
	}
	if !apierror.HasStatus(err, http.StatusTooManyRequests) {
		t.Errorf("a loop of sign-ins ended in %v, want 429", err)
	}
	w.create("modest", Session{})
}

func TestInAFullStoreTheLargestGivesWay(t *testing.T) {
	w := newWorld(t, 512<<10)
	modest := []Key{w.create("modest", Session{})}
	var greedy []Key
	for i := range 60 {
		greedy = append(greedy, w.create(fmt.Sprint("stranger ", i%6), Session{Token: strings.Repeat("x", 32<<10)}))
		if i%10 == 0 {
			modest = append(modest, w.create(fmt.Sprint("newcomer ", i), Session{}))
		}
	}
	if w.alive(modest...) != len(modest) || w.alive(greedy...) > 16 {
		t.Errorf("%d of %d small sessions are left, and %d large ones",
			w.alive(modest...), len(modest), w.alive(greedy...))
	}
	_, err := w.a.Create(t.Context(), "huge", &Session{Token: strings.Repeat("x", maxRecord)})
	if !apierror.HasStatus(err, http.StatusBadRequest) {
		t.Errorf("a session over the limit gave %v, want 400", err)
	}
}
