package session

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/store/stream"
)

const (
	// renewalLead is how long before its end a grant is renewed.
	renewalLead = 20 * time.Second
	// refreshTimeout bounds the provider's part of a renewal.
	refreshTimeout = 20 * time.Second
	// leaseTime is how long a console replica has the refresh token to itself. It runs out only if that replica dies.
	leaseTime = refreshTimeout + 15*time.Second
	// refreshPause is the least time between two requests to the provider for one session.
	refreshPause = time.Second
	// pollInterval is how often a request looks whether another has finished renewing.
	pollInterval = 100 * time.Millisecond
)

// Providers are the OIDC providers that grants come from.
type Providers interface {
	// Refresh returns the next state of a grant. It returns one even with an error, since the provider may have
	// replaced the refresh token before something else failed. A refusal with 401 means that the grant has ended.
	Refresh(ctx context.Context, grant Grant) (Grant, error)
	// Revoke tells the provider that the refresh token is no longer wanted.
	Revoke(ctx context.Context, grant Grant)
}

// Resume returns a session, and first renews its grant if it has one that is about to expire.
//
// A provider that rotates refresh tokens treats the second use of a token as theft, and ends the grant. So a request
// first takes a lease, by a conditional write that only one can win. The other requests go on with the old grant while
// it lasts, and after that wait for the new one.
func (s *Store) Resume(ctx context.Context, key Key, providers Providers) (*Session, error) {
	for {
		session, sequence, err := s.read(ctx, key)
		if err != nil {
			return nil, err
		}
		grant := session.Grant
		if grant == nil || grant.RefreshToken == "" || time.Until(grant.Expiry) > renewalLead {
			return session, nil
		}
		if time.Now().Before(grant.NextRefresh) {
			if time.Now().Before(grant.Expiry) {
				return session, nil
			}
			if !lifecycle.Sleep(ctx, pollInterval) {
				return nil, unavailable(ctx.Err())
			}
			continue
		}
		// The renewal is for all requests of the session, so a browser that hangs up must not stop it half-way.
		renewed, err := s.renew(context.WithoutCancel(ctx), key, sequence, session, providers)
		switch {
		case stream.IsConflict(err): // another request has taken the lease, or changed the session
		case err != nil && !apierror.HasStatus(err, http.StatusUnauthorized) && time.Now().Before(grant.Expiry):
			return session, nil
		default:
			return renewed, err
		}
	}
}

// renew takes the lease, asks the provider, and stores the answer.
func (s *Store) renew(
	ctx context.Context, key Key, sequence uint64, session *Session, providers Providers,
) (*Session, error) {
	leaseEnd := time.Now().Add(leaseTime)
	session.Grant.NextRefresh = leaseEnd
	if err := s.write(ctx, key, sequence, session); err != nil {
		return nil, err
	}
	bounded, cancel := context.WithTimeout(ctx, refreshTimeout)
	defer cancel()
	grant, refreshErr := providers.Refresh(bounded, *session.Grant)
	if apierror.HasStatus(refreshErr, http.StatusUnauthorized) {
		providers.Revoke(ctx, grant)
		if _, err := s.Delete(ctx, key); err != nil {
			s.log.Warn("a session whose grant is over stays until it expires", "error", err)
		}
		return nil, refreshErr
	}
	renewed, err := s.saveGrant(ctx, key, grant, leaseEnd)
	if errors.Is(err, ErrEnded) {
		providers.Revoke(ctx, grant) // the sign-out knew only the token from before this refresh
	}
	if err != nil {
		return nil, err
	}
	return renewed, refreshErr
}

// saveGrant stores a refreshed grant, which ends the lease. While storage is down it retries until leaseEnd, because
// the refresh token that is stored may no longer work.
func (s *Store) saveGrant(ctx context.Context, key Key, grant Grant, leaseEnd time.Time) (*Session, error) {
	for {
		grant.NextRefresh = time.Now().Add(refreshPause)
		session, err := s.update(ctx, key, func(session *Session) { session.Grant = &grant })
		if !apierror.HasStatus(err, http.StatusServiceUnavailable) || time.Now().After(leaseEnd) {
			return session, err
		}
		time.Sleep(pollInterval)
	}
}

// SignOut ends a session, and revokes its refresh token.
func (s *Store) SignOut(ctx context.Context, key Key, providers Providers) error {
	ctx = context.WithoutCancel(ctx) // whoever signs out may close the browser next
	last, err := s.Delete(ctx, key)
	if last != nil && last.Grant != nil {
		providers.Revoke(ctx, *last.Grant)
	}
	return err
}
