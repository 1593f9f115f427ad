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
	// maxAsking is how many requests one validation URL gets at once.
	maxAsking = 64
)

// validator asks a URL, and remembers for a short time the tokens that it accepts.
type validator struct {
	*Provider
	client  http.Client
	cache   *cache.LRUExpireCache
	flights singleflight.Group
	asking  chan struct{}
}

func newValidator(p *Provider, client http.Client) *validator {
	// A redirect leads to a sign-in page, and must not take the token there.
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &validator{Provider: p, client: client, cache: cache.NewLRUExpireCache(maxCached), asking: make(chan struct{}, maxAsking)}
}

func (v *validator) verify(ctx context.Context, token string) (claims, error) {
	key := sha256.Sum256([]byte(token))
	if found, ok := v.cache.Get(key); ok {
		return found.(claims), nil
	}
	found, err, _ := v.flights.Do(string(key[:]), func() (any, error) {
		found, err := v.ask(context.WithoutCancel(ctx), token)
		if keep := v.lifetime(token); err == nil && keep > 0 {
			v.cache.Add(key, found, keep)
		}
		return found, err
	})
	return found.(claims), err
}

// lifetime ends with the token's own, if that is sooner.
func (v *validator) lifetime(token string) time.Duration {
	if expiry, err := strconv.ParseFloat(unverified(token).value("exp"), 64); err == nil {
		return min(v.Cache.Duration, time.Until(time.Unix(int64(expiry), 0)))
	}
	return v.Cache.Duration
}

func (v *validator) ask(ctx context.Context, token string) (claims, error) {
	refused := rejected("the provider %s does not accept the token; sign in again", v.Name)
	if !httpguts.ValidHeaderFieldValue(token) {
		return nil, refused
	}
	select {
	case v.asking <- struct{}{}:
		defer func() { <-v.asking }()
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
	case status >= http.StatusInternalServerError, status == http.StatusTooManyRequests, status == http.StatusRequestTimeout:
		return nil, v.unavailable(errors.New("it answered " + response.Status))
	case status >= http.StatusMultipleChoices:
		return nil, refused
	}
	found, err := parseClaims(data)
	if err != nil {
		return nil, v.unavailable(fmt.Errorf("its answer is not a JSON object: %w", err))
	}
	ours := func(audience string) bool { return slices.Contains(v.Audiences, audience) }
	if found["active"] == false || len(v.Audiences) > 0 && !slices.ContainsFunc(unverified(token).values("aud"), ours) {
		return nil, refused
	}
	return found, nil
}
