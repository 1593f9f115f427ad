package identity

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/sync/singleflight"
	"k8s.io/apimachinery/pkg/util/cache"
)

const (
	maxCached = 10_000
	// maxConcurrent is how many requests one validation URL gets at once.
	maxConcurrent = 64
	// refusalTime is how long the URL's refusal of a token that is no JWT is cached.
	refusalTime = 5 * time.Second
)

// notAccepted marks the error for a token that a validation URL has refused.
type notAccepted struct{ error }

func (e notAccepted) Unwrap() error { return e.error }

func isNotAccepted(err error) bool {
	_, ok := errors.AsType[notAccepted](err)
	return ok
}

// validator verifies tokens by sending them to a URL, and caches the results for a short time.
type validator struct {
	*Provider
	client http.Client
	// Refusals have a cache of their own, so that a flood of bad tokens evicts no good one.
	accepted, refused *cache.LRUExpireCache
	flights           singleflight.Group
	// slots is a semaphore of maxConcurrent slots.
	slots chan struct{}
}

func newValidator(p *Provider, client http.Client) *validator {
	// A redirect leads to a sign-in page, and must not take the token there.
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &validator{
		Provider: p, client: client, slots: make(chan struct{}, maxConcurrent),
		accepted: cache.NewLRUExpireCache(maxCached), refused: cache.NewLRUExpireCache(maxCached),
	}
}

func (v *validator) verify(ctx context.Context, token string) (claims, error) {
	key := sha256.Sum256([]byte(token))
	if found, ok := v.accepted.Get(key); ok {
		return found.(claims), nil
	}
	if _, ok := v.refused.Get(key); ok {
		return nil, v.refusal()
	}
	found, err, _ := v.flights.Do(string(key[:]), func() (any, error) {
		found, err := v.ask(context.WithoutCancel(ctx), token)
		if keep := v.lifetime(token, found); err == nil && keep > 0 {
			v.accepted.Add(key, found, keep)
		}
		if isNotAccepted(err) && !isJWT(token) { // or a demo login would ask the URL at each request
			v.refused.Add(key, nil, min(v.Cache, refusalTime))
		}
		return found, err
	})
	return found.(claims), err
}

// lifetime returns how long to cache an accepted token: the provider's setting, or less if the token expires sooner.
func (v *validator) lifetime(token string, answer claims) time.Duration {
	if expiry, err := strconv.ParseFloat(tokenClaims(token, answer).value("exp"), 64); err == nil {
		return min(v.Cache, time.Until(time.Unix(int64(expiry), 0)))
	}
	return v.Cache
}

// tokenClaims returns the claims that hold a token's exp and aud: those in a JWT itself, and for any other token the
// URL's response.
func tokenClaims(token string, answer claims) claims {
	if isJWT(token) {
		return unverified(token)
	}
	return answer
}

func (v *validator) refusal() error {
	return notAccepted{rejected("the provider %s does not accept the token; sign in again", v.Name)}
}

func (v *validator) ask(ctx context.Context, token string) (claims, error) {
	refused := v.refusal()
	if !httpguts.ValidHeaderFieldValue(token) {
		return nil, refused
	}
	select {
	case v.slots <- struct{}{}:
		defer func() { <-v.slots }()
	case <-time.After(time.Second):
		return nil, v.unavailable(errors.New("too many tokens wait for it"))
	}
	request, err := http.NewRequestWithContext(ctx, v.Method, v.ValidationURL, nil)
	if err != nil {
		return nil, v.unavailable(err)
	}
	request.Header.Set("Accept", "application/json")
	request.Header.Set(v.Header, strings.TrimSpace(*v.Scheme+" "+token))
	response, err := v.client.Do(request)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err // the URL may hold a key
	}
	if err != nil {
		return nil, v.unavailable(err)
	}
	defer response.Body.Close()
	data, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	switch status := response.StatusCode; {
	case err != nil:
		return nil, v.unavailable(err)
	case status >= http.StatusInternalServerError,
		status == http.StatusTooManyRequests, status == http.StatusRequestTimeout:
		return nil, v.unavailable(errors.New("it answered " + response.Status))
	case status >= http.StatusMultipleChoices:
		return nil, refused
	}
	found, err := parseClaims(data)
	if err != nil {
		return nil, v.unavailable(fmt.Errorf("its answer is not a JSON object: %w", err))
	}
	ours := func(audience string) bool { return slices.Contains(v.Audiences, audience) }
	wrongAudience := len(v.Audiences) > 0 && !slices.ContainsFunc(tokenClaims(token, found).values("aud"), ours)
	if found["active"] == false || wrongAudience {
		return nil, refused
	}
	return found, nil
}
