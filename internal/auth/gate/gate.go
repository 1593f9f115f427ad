// Package gate checks the credentials that callers bring to a router: a tenant's
// API keys, OIDC tokens of its people, and Fission's login.
//
// It works from watches and cached signing keys alone. An API key, or a JWT that was verified in the last seconds, is
// checked without a lock or a request to anyone.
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
	"k8s.io/apimachinery/pkg/types"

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

// Gate decides whether an API key or an OIDC token may call a tenant's functions.
type Gate struct {
	config   *identity.Config
	verifier *identity.Verifier
	// owners holds the namespaces that have annotations, which is where an owner and other callers are named.
	owners   tenant.Table[corev1.Namespace]
	verified atomic.Pointer[verifiedTokens]

	// keys maps a keyID to the []*tenonv1.APIKey that have it and may invoke. A stored slice is never changed.
	keys sync.Map
	// ids holds the keyID of each APIKey in keys. Only the watch's goroutine uses it, so it has no lock.
	ids map[types.NamespacedName]keyID
}

// keyID is what a request knows of an API key: the tenant that it calls, and the token's digest.
type keyID struct {
	namespace string
	digest    [sha256.Size]byte
}

// New returns a gate that watches the caches, which must not be running yet.
func New(keys Keys, namespaces Namespaces, config *identity.Config) *Gate {
	// Providers with a validation URL are left out. They would put a request to another server on the path of a call.
	hasValidationURL := func(p identity.Provider) bool { return p.ValidationURL != "" }
	issuers := slices.DeleteFunc(slices.Clone(config.Providers), hasValidationURL)
	g := &Gate{
		config:   config,
		verifier: identity.NewVerifier(&identity.Config{Providers: issuers}, false),
		ids:      map[types.NamespacedName]keyID{},
	}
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

// setKey applies a change to an APIKey, which is nil if it has been deleted. It stores the new entry before it removes
// the old one, so that a key which is only edited is never missing.
func (g *Gate) setKey(namespace, name string, key *tenonv1.APIKey) {
	object := types.NamespacedName{Namespace: namespace, Name: name}
	old, removeOld := g.ids[object]
	delete(g.ids, object)
	if key != nil && mayInvoke(key) {
		if digest, _ := hex.DecodeString(key.Spec.SHA256); len(digest) == sha256.Size {
			id := keyID{namespace, [sha256.Size]byte(digest)}
			g.ids[object] = id
			g.keys.Store(id, append(g.lookupExcept(id, name), key))
			removeOld = removeOld && id != old
		}
	}
	if !removeOld {
		return
	}
	if rest := g.lookupExcept(old, name); len(rest) > 0 {
		g.keys.Store(old, rest)
	} else {
		g.keys.Delete(old)
	}
}

func mayInvoke(key *tenonv1.APIKey) bool {
	return key.Readable() && key.DeletionTimestamp == nil && slices.Contains(key.Spec.Scopes, tenonv1.ScopeInvoke)
}

func (g *Gate) lookup(id keyID) []*tenonv1.APIKey {
	found, _ := g.keys.Load(id)
	keys, _ := found.([]*tenonv1.APIKey)
	return keys
}

// lookupExcept returns a copy of the keys with an id, without the one that has a name.
func (g *Gate) lookupExcept(id keyID, name string) []*tenonv1.APIKey {
	return slices.DeleteFunc(slices.Clone(g.lookup(id)), func(key *tenonv1.APIKey) bool { return key.Name == name })
}

// HasKey reports whether a token is an API key that may call a tenant's functions. For an unknown token it waits up
// to 340 ms, because the key may have been made just now, and the watch may not have delivered it yet.
func (g *Gate) HasKey(ctx context.Context, namespace, token string) bool {
	id := keyID{namespace, sha256.Sum256([]byte(token))}
	keys := g.lookup(id)
	for pause := 4 * time.Millisecond; keys == nil && pause <= 256*time.Millisecond && ctx.Err() == nil; pause *= 4 {
		time.Sleep(pause)
		keys = g.lookup(id)
	}
	return slices.ContainsFunc(keys, func(key *tenonv1.APIKey) bool {
		return key.Spec.ExpiresAt == nil || time.Now().Before(key.Spec.ExpiresAt.Time)
	})
}
