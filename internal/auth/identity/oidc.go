package identity

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
)

const (
	// maxKeysAge is how long the issuer's keys are cached, and so how long a withdrawn key still counts.
	maxKeysAge = 5 * time.Minute
	// fetchPause is the least time between two fetches of the keys, so that a flood of bad tokens does not reach the
	// issuer.
	fetchPause = time.Second
	// refreshTimeout is how long a token waits for fresh keys, if keys older than maxKeysAge verify it.
	refreshTimeout = time.Second
)

// algorithms returns the accepted signature algorithms. It leaves out those with a shared secret, and "none".
func algorithms() []jose.SignatureAlgorithm {
	return []jose.SignatureAlgorithm{
		jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512,
		jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
	}
}

// issuer verifies the JWTs of an OIDC issuer. It caches the keys itself, because go-oidc's key set never drops a
// withdrawn key, and does not distinguish a bad signature from an issuer that is down.
type issuer struct {
	*Provider
	client *http.Client

	// mu guards the fields below. It is never held during a request.
	mu   sync.Mutex
	keys []jose.JSONWebKey
	// userInfo is nil until discovery has named that endpoint.
	userInfo *validator
	// tried is when the last fetch ended, and failure is its error.
	tried   time.Time
	failure error
	// fetching is closed when the fetch that is under way ends. It is nil if there is none.
	fetching chan struct{}
}

// verifiedPayload is the payload of a token whose signature has been checked. It implements oidc.KeySet, so that
// go-oidc checks the claims without checking the signature again.
type verifiedPayload []byte

func (payload verifiedPayload) VerifySignature(context.Context, string) ([]byte, error) {
	return payload, nil
}

func (i *issuer) verify(ctx context.Context, token string) (claims, error) {
	payload, err := i.checkSignature(ctx, token)
	if err != nil {
		return nil, err
	}
	config := &oidc.Config{SkipClientIDCheck: true} // go-oidc takes one audience, and a provider may have several
	for _, algorithm := range algorithms() {
		config.SupportedSigningAlgs = append(config.SupportedSigningAlgs, string(algorithm))
	}
	checked, err := oidc.NewVerifier(i.Issuer, payload, config).Verify(ctx, token)
	if _, expired := errors.AsType[*oidc.TokenExpiredError](err); expired {
		return nil, rejected("the token has expired; sign in again")
	}
	if err != nil {
		return nil, rejected("the provider %s does not accept the token: %.200v", i.Name, err)
	}
	ours := func(audience string) bool { return slices.Contains(i.Audiences, audience) }
	if !slices.ContainsFunc(checked.Audience, ours) {
		return nil, rejected("the token's audience is another application; ask %s for one whose aud is %s",
			i.Name, i.Audiences[0])
	}
	return parseClaims(payload)
}

// checkSignature returns a token's payload. A token that no cached key verifies waits for fresh keys. One that an
// expired key verifies waits only briefly, and not at all while the issuer is known to be down.
func (i *issuer) checkSignature(ctx context.Context, token string) (verifiedPayload, error) {
	signed, err := jose.ParseSignedCompact(token, algorithms())
	if err != nil {
		return nil, rejected("the token is not a JWT that is signed with a public key; copy it whole")
	}
	payload, _ := i.check(signed)
	var timeout <-chan time.Time
	if payload != nil {
		i.mu.Lock()
		fresh := time.Since(i.tried) < maxKeysAge
		down := i.failure != nil
		i.mu.Unlock()
		if down {
			i.refresh()
		}
		if fresh || down {
			return payload, nil
		}
		timeout = time.After(refreshTimeout)
	}
	select {
	case <-i.refresh():
	case <-timeout:
	case <-ctx.Done():
		return nil, i.unavailable(ctx.Err())
	}
	payload, err = i.check(signed)
	if payload == nil && err == nil {
		err = rejected("the token's signature is not that of the provider %s; sign in again", i.Name)
	}
	return payload, err
}

// check returns the payload if a cached key has signed it. It returns an error if no cached key has the token's key id
// and the last fetch failed. Otherwise the signature is wrong, and both results are nil.
func (i *issuer) check(signed *jose.JSONWebSignature) (verifiedPayload, error) {
	i.mu.Lock()
	keys, failure := i.keys, i.failure
	i.mu.Unlock()
	id := signed.Signatures[0].Header.KeyID
	for _, key := range keys {
		if id != "" && key.KeyID != id {
			continue
		}
		if payload, err := signed.Verify(key); err == nil {
			return payload, nil
		}
		if id != "" {
			failure = nil
		}
	}
	if failure != nil {
		return nil, i.unavailable(failure)
	}
	return nil, nil
}

// refresh starts a fetch of the keys, unless one is under way. The channel is closed when that ends.
func (i *issuer) refresh() <-chan struct{} {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.fetching == nil {
		i.fetching = make(chan struct{})
		time.AfterFunc(time.Until(i.tried.Add(fetchPause)), func() {
			keys, err := i.fetch(context.Background())
			i.mu.Lock()
			defer i.mu.Unlock()
			i.tried = time.Now()
			i.failure = err
			if err == nil {
				i.keys = keys
			}
			close(i.fetching)
			i.fetching = nil
		})
	}
	return i.fetching
}

func (i *issuer) fetch(ctx context.Context) ([]jose.JSONWebKey, error) {
	discovered, err := oidc.NewProvider(oidc.ClientContext(ctx, i.client), i.Issuer)
	if err != nil {
		return nil, fmt.Errorf("discovery: %w", err)
	}
	var document struct {
		Keys string `json:"jwks_uri"`
	}
	if err := discovered.Claims(&document); err != nil {
		return nil, err
	}
	i.setUserInfo(discovered.UserInfoEndpoint())
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, document.Keys, nil)
	if err != nil {
		return nil, err
	}
	response, err := i.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var set struct{ Keys []json.RawMessage }
	err = json.NewDecoder(io.LimitReader(response.Body, maxAnswer)).Decode(&set)
	if err != nil || response.StatusCode != http.StatusOK || set.Keys == nil {
		return nil, fmt.Errorf("%s answered %s, and no keys", document.Keys, response.Status)
	}
	var keys []jose.JSONWebKey
	for _, raw := range set.Keys { // one at a time, so that a key of an unknown type spoils no other
		var key jose.JSONWebKey
		if json.Unmarshal(raw, &key) == nil && key.IsPublic() && key.Use != "enc" {
			keys = append(keys, key)
		}
	}
	return keys, nil
}
