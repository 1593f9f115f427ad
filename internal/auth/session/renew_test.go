package session

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/test/testenv"
)

// provider rotates refresh tokens, which are "0", "1" and so on, and refuses any but the newest.
type provider struct {
	// during is called in each refresh, after the token has been replaced. Its error is the refresh's.
	during func() error

	mu      sync.Mutex
	issued  int
	revoked []string
}

func (p *provider) Refresh(_ context.Context, grant Grant) (Grant, error) {
	p.mu.Lock()
	newest := grant.RefreshToken == strconv.Itoa(p.issued)
	p.issued++
	next := strconv.Itoa(p.issued)
	p.mu.Unlock()
	if !newest {
		return grant, apierror.New(http.StatusUnauthorized, "the refresh token has been used")
	}
	grant.RefreshToken = next
	if p.during != nil {
		if err := p.during(); err != nil {
			return grant, err
		}
	}
	grant.Expiry = time.Now().Add(time.Hour)
	return grant, nil
}

func (p *provider) Revoke(_ context.Context, grant Grant) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.revoked = append(p.revoked, grant.RefreshToken)
}

func (w *world) expiringIn(left time.Duration) Key {
	return w.create("ann", Session{Grant: &Grant{RefreshToken: "0", Expiry: time.Now().Add(left)}})
}

func TestConsolesUseARotatingTokenOnce(t *testing.T) {
	w := newWorld(t, totalBytes)
	for _, left := range []time.Duration{-time.Minute, renewalLead} {
		key, p := w.expiringIn(left), &provider{}
		var requests sync.WaitGroup
		for i := range 40 {
			requests.Go(func() {
				session, err := []*Store{w.a, w.b}[i%2].Resume(t.Context(), key, p)
				if err != nil || time.Until(session.Grant.Expiry) < -time.Second {
					t.Errorf("with %s left: got %+v and %v, want a grant in force", left, session, err)
				}
			})
		}
		requests.Wait()
		if p.issued != 1 {
			t.Errorf("with %s left: the provider was asked %d times, want once", left, p.issued)
		}
	}
}

func TestARenewalKeepsTheLifetimeAndAChangeMadeMeanwhile(t *testing.T) {
	w := newWorld(t, totalBytes)
	key := w.expiringIn(0)
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	var before *Session
	after, err := w.a.Resume(ctx, key, &provider{during: func() (err error) {
		hangUp()
		before, err = w.b.Update(t.Context(), key, func(s *Session) { s.Team = "other" })
		return err
	}})
	testenv.Must(t, err)
	if after.Team != "other" || after.Grant.RefreshToken != "1" || !after.Until.Equal(before.Until) {
		t.Errorf("got %+v with %+v, want the other team, the next token and the same end", after, after.Grant)
	}
}

func TestAFailureAfterTheRotationLosesNoToken(t *testing.T) {
	w := newWorld(t, totalBytes)
	key := w.expiringIn(0)
	p := &provider{during: func() error { return apierror.Unavailable("UserInfo", errors.New("down")) }}
	if _, err := w.a.Resume(t.Context(), key, p); !apierror.HasStatus(err, http.StatusServiceUnavailable) {
		t.Fatalf("while the provider is down: %v, want 503", err)
	}
	p.during = nil
	_, err := w.b.Resume(t.Context(), key, p)
	testenv.Must(t, err)
}

func TestTheLeaseOfADeadConsoleRunsOut(t *testing.T) {
	w := newWorld(t, totalBytes)
	leaseEnd := time.Now().Add(3 * pollInterval)
	key := w.create("ann", Session{Grant: &Grant{RefreshToken: "0", Expiry: time.Now(), NextRefresh: leaseEnd}})
	session, err := w.b.Resume(t.Context(), key, &provider{})
	if err != nil || session.Grant.RefreshToken != "1" || time.Now().Before(leaseEnd) {
		t.Errorf("got %+v and %v, want a renewal after the lease", session, err)
	}
}

func TestASignOutDuringARenewalRevokesBothTokens(t *testing.T) {
	w := newWorld(t, totalBytes)
	key, p := w.expiringIn(renewalLead), &provider{}
	p.during = func() error { return w.b.SignOut(t.Context(), key, p) }
	_, err := w.a.Resume(t.Context(), key, p)
	if !errors.Is(err, ErrEnded) || w.alive(key) != 0 || !slices.Equal(p.revoked, []string{"0", "1"}) {
		t.Errorf("got %v with %q revoked, want the session ended and both tokens revoked", err, p.revoked)
	}
}

func TestAProvidersRefusalEndsTheSession(t *testing.T) {
	w := newWorld(t, totalBytes)
	key := w.expiringIn(renewalLead)
	_, err := w.a.Resume(t.Context(), key, &provider{issued: 7})
	if !apierror.HasStatus(err, http.StatusUnauthorized) || w.alive(key) != 0 {
		t.Errorf("got %v, want 401 and no session", err)
	}
}
