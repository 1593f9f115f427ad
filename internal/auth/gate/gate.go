// Package gate checks the credentials that callers bring to a router: a tenant's
// API keys, OIDC tokens of its people, and Fission's login.
//
// It works from watches and cached keys alone, and a check that passes takes no lock.
package gate

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/auth/identity"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// Keys is the cache of APIKeys.
type Keys interface {
	Get(namespace, name string) *tenonv1.APIKey
	OnChange(func(namespace, name string))
}

// Namespaces is the cache of Namespaces.
type Namespaces interface {
	Get(namespace, name string) *corev1.Namespace
	OnChange(func(namespace, name string))
}

// Gate knows who may call which tenant.
type Gate struct {
	config   *identity.Config
	verifier *identity.Verifier
	owners   tenant.Table[corev1.Namespace]
	verified atomic.Pointer[verifiedTokens]

	// keys holds the []*tenonv1.APIKey that may invoke, by keyID.
	keys sync.Map
	// ids holds the keyID of each of those. Only the watch uses it.
	ids map[[2]string]keyID
}

type keyID struct {
	namespace string
	digest    [sha256.Size]byte
}

// New follows the caches, which must not be running yet.
func New(keys Keys, namespaces Namespaces, config *identity.Config) *Gate {
	// A validation URL would put a request to somebody else on the path of a call.
	issuers := slices.DeleteFunc(slices.Clone(config.Providers), func(p identity.Provider) bool { return p.ValidationURL != "" })
	g := &Gate{config: config, verifier: identity.NewVerifier(&identity.Config{Providers: issuers}, false), ids: map[[2]string]keyID{}}
	g.verified.Store(&verifiedTokens{})
	keys.OnChange(func(namespace, name string) { g.setKey(namespace, name, keys.Get(namespace, name)) })
	namespaces.OnChange(func(_, name string) {
		if ns := namespaces.Get("", name); ns != nil && len(ns.Annotations) > 0 {
			g.owners.Put(name, ns)
		} else {
			g.owners.Take(name)
		}
	})
	return g
}

// setKey files the key before it drops the old entry, so that one which is only edited is never missing.
func (g *Gate) setKey(namespace, name string, key *tenonv1.APIKey) {
	old, had := g.ids[[2]string{namespace, name}]
	delete(g.ids, [2]string{namespace, name})
	if key != nil && key.Readable() && key.DeletionTimestamp == nil && slices.Contains(key.Spec.Scopes, tenonv1.ScopeInvoke) {
		if digest, _ := hex.DecodeString(key.Spec.SHA256); len(digest) == sha256.Size {
			id := keyID{namespace, [sha256.Size]byte(digest)}
			g.ids[[2]string{namespace, name}] = id
			g.keys.Store(id, append(g.others(id, name), key))
			had = had && id != old
		}
	}
	if !had {
		return
	}
	if rest := g.others(old, name); len(rest) > 0 {
		g.keys.Store(old, rest)
	} else {
		g.keys.Delete(old)
	}
}

func (g *Gate) with(id keyID) []*tenonv1.APIKey {
	found, _ := g.keys.Load(id)
	keys, _ := found.([]*tenonv1.APIKey)
	return keys
}

func (g *Gate) others(id keyID, name string) []*tenonv1.APIKey {
	return slices.DeleteFunc(slices.Clone(g.with(id)), func(key *tenonv1.APIKey) bool { return key.Name == name })
}

// HasKey reports whether a token is a key that may call a tenant's functions. It
// waits a moment for one that it does not know, which may have been made just now.
func (g *Gate) HasKey(ctx context.Context, namespace, token string) bool {
	id := keyID{namespace, sha256.Sum256([]byte(token))}
	keys := g.with(id)
	for pause := 4 * time.Millisecond; keys == nil && pause <= 256*time.Millisecond && ctx.Err() == nil; pause *= 4 {
		time.Sleep(pause)
		keys = g.with(id)
	}
	return slices.ContainsFunc(keys, func(key *tenonv1.APIKey) bool {
		return key.Spec.ExpiresAt == nil || time.Now().Before(key.Spec.ExpiresAt.Time)
	})
}
