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
	// keysAge is how long a key that the issuer has withdrawn still counts.
	keysAge = 5 * time.Minute
	// fetchPause keeps a flood of bad tokens from becoming a flood at the issuer.
	fetchPause = time.Second
	// refreshPatience is how long a token that the old keys verify waits for new ones.
	refreshPatience = time.Second
)

// algorithms leaves out those with a shared secret, and "none".
func algorithms() []jose.SignatureAlgorithm {
	return []jose.SignatureAlgorithm{
		jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
	}
}

// issuer keeps the keys itself. go-oidc's own set never lets go of a withdrawn
// key, and does not tell a bad signature from an issuer that is down.
type issuer struct {
	*Provider
	client *http.Client

	mu   sync.Mutex
	keys []jose.JSONWebKey
	// userInfo is nil until discovery has named that endpoint.
	userInfo *validator
	// tried is when the last fetch ended, and failure is how.
	tried   time.Time
	failure error
	// fetching is closed when the fetch that is under way ends.
	fetching chan struct{}
}

// verified is a key set for a token whose signature has been checked.
type verified []byte

func (payload verified) VerifySignature(context.Context, string) ([]byte, error) { return payload, nil }

func (i *issuer) verify(ctx context.Context, token string) (claims, error) {
	payload, err := i.checkSignature(ctx, token)
	if err != nil {
		return nil, err
	}
	config := &oidc.Config{SkipClientIDCheck: true} // it takes only one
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
	if !slices.ContainsFunc(checked.Audience, func(audience string) bool { return slices.Contains(i.Audiences, audience) }) {
		return nil, rejected("the token's audience is another application; ask %s for one whose aud is %s", i.Name, i.Audiences[0])
	}
	return parseClaims(payload)
}

func (i *issuer) checkSignature(ctx context.Context, token string) (verified, error) {
	signed, err := jose.ParseSignedCompact(token, algorithms())
	if err != nil {
		return nil, rejected("the token is not a JWT that is signed with a public key; copy it whole")
	}
	payload, _ := i.check(signed)
	var patience <-chan time.Time
	if payload != nil {
		i.mu.Lock()
		fresh, down := time.Since(i.tried) < keysAge, i.failure != nil
		i.mu.Unlock()
		if down {
			i.refresh()
		}
		if fresh || down {
			return payload, nil
		}
		patience = time.After(refreshPatience)
	}
	select {
	case <-i.refresh():
	case <-patience:
	case <-ctx.Done():
		return nil, i.unavailable(ctx.Err())
	}
	if payload, err = i.check(signed); payload == nil && err == nil {
		err = rejected("the token's signature is not that of the provider %s; sign in again", i.Name)
	}
	return payload, err
}

// check returns the payload if a cached key has signed it. It returns an error
// if none has the token's key id, and newer ones could not be had.
func (i *issuer) check(signed *jose.JSONWebSignature) (verified, error) {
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

// refresh starts a fetch, unless one is under way.
func (i *issuer) refresh() <-chan struct{} {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.fetching == nil {
		i.fetching = make(chan struct{})
		time.AfterFunc(time.Until(i.tried.Add(fetchPause)), func() {
			keys, err := i.fetch(context.Background())
			i.mu.Lock()
			defer i.mu.Unlock()
			if i.tried, i.failure = time.Now(), err; err == nil {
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
	if json.NewDecoder(io.LimitReader(response.Body, maxAnswer)).Decode(&set) != nil || response.StatusCode != http.StatusOK || set.Keys == nil {
		return nil, fmt.Errorf("%s answered %s, and no keys", document.Keys, response.Status)
	}
	var keys []jose.JSONWebKey
	for _, raw := range set.Keys { // one of an unknown type spoils no other
		var key jose.JSONWebKey
		if json.Unmarshal(raw, &key) == nil && key.IsPublic() && key.Use != "enc" {
			keys = append(keys, key)
		}
	}
	return keys, nil
}
