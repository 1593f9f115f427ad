package account

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/auth"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const (
	// MaxKeys is how many one tenant may have.
	MaxKeys  = 100
	maxLabel = 100
)

// A key names its tenant and its APIKey, so checking it takes one read.
var (
	keyPattern = regexp.MustCompile(`^` + auth.KeyPrefix + `([0-9a-f]{16})_([a-z2-7]{10})_[a-z2-7]{52}$`)
	idPattern  = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{0,252}$`)
)

// Scopes returns every scope that an API key can have.
func Scopes() []string { return []string{tenonv1.ScopeRead, tenonv1.ScopeInvoke, tenonv1.ScopeDeploy} }

// signInWithKey reads from the API server, so a revoked key fails at once on every replica.
func (a *Accounts) signInWithKey(ctx context.Context, token string) (*Session, error) {
	unknown := apierror.New(http.StatusUnauthorized,
		"the token is no API key that is in force; it may have been revoked, so make a new one")
	match := keyPattern.FindStringSubmatch(token)
	if match == nil {
		return nil, unknown
	}
	ns := a.Namespaces.Get("", namespacePrefix+match[1])
	if ns == nil || !tenant.Of(ns).Console {
		return nil, unknown
	}
	var key tenonv1.APIKey
	err := a.Client.Get(ctx, client.ObjectKey{Namespace: ns.Name, Name: match[2]}, &key)
	if _, problem := whyNotServed(ns); apierrors.IsForbidden(err) && problem != nil {
		return nil, problem // the console has no rights in a namespace that is not served
	}
	switch {
	case client.IgnoreNotFound(err) != nil:
		return nil, err
	case subtle.ConstantTimeCompare([]byte(key.Spec.SHA256), []byte(digest(token))) != 1:
		return nil, unknown
	case key.Spec.ExpiresAt != nil && !time.Now().Before(key.Spec.ExpiresAt.Time):
		return nil, apierror.New(http.StatusUnauthorized, "the API key expired at %s; make a new one",
			key.Spec.ExpiresAt.UTC().Format(time.RFC3339))
	}
	return &Session{Namespace: ns, Scopes: append([]string{}, key.Spec.Scopes...)}, nil
}

// Keys returns a tenant's keys, the oldest first.
func (a *Accounts) Keys(ctx context.Context, s *Session) ([]tenonv1.APIKey, error) {
	var list tenonv1.APIKeyList
	err := a.Client.List(ctx, &list, client.InNamespace(s.Namespace.Name))
	slices.SortStableFunc(list.Items, func(a, b tenonv1.APIKey) int {
		return a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
	})
	return list.Items, err
}

// NewKey makes an API key. It returns the token, which is stored nowhere, and the APIKey that holds its digest.
func (a *Accounts) NewKey(
	ctx context.Context, s *Session, label string, scopes []string, expiresAt *metav1.Time,
) (string, *tenonv1.APIKey, error) {
	if utf8.RuneCountInString(label) > maxLabel || strings.ContainsFunc(label, unicode.IsControl) {
		return "", nil, apierror.Invalid("name must be one line of at most %d characters", maxLabel)
	}
	isUnknown := func(scope string) bool { return !slices.Contains(Scopes(), scope) }
	if len(scopes) == 0 || slices.ContainsFunc(scopes, isUnknown) {
		return "", nil, apierror.Invalid("scopes must list some of: %s", strings.Join(Scopes(), ", "))
	}
	existing, err := a.Keys(ctx, s)
	if err != nil {
		return "", nil, err
	}
	if len(existing) >= MaxKeys {
		return "", nil, apierror.Forbidden("the quota of API keys is used up: %d of %d; revoke some",
			len(existing), MaxKeys)
	}
	id := strings.ToLower(rand.Text()[:10])
	secret := strings.ToLower(rand.Text()[:26] + rand.Text()[:26])
	token := auth.KeyPrefix + strings.TrimPrefix(s.Namespace.Name, namespacePrefix) + "_" + id + "_" + secret
	key := &tenonv1.APIKey{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace.Name, Name: id},
		Spec: tenonv1.APIKeySpec{
			Label:     label,
			SHA256:    digest(token),
			Scopes:    slices.Compact(slices.Sorted(slices.Values(scopes))),
			ExpiresAt: expiresAt,
			CreatedBy: s.Who(),
		},
	}
	return token, key, a.Client.Create(ctx, key)
}

// Revoke deletes a key, and records that, so that no import brings it back.
func (a *Accounts) Revoke(ctx context.Context, s *Session, id string) error {
	if idPattern.MatchString(id) {
		key := &tenonv1.APIKey{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace.Name, Name: id}}
		err := a.Client.Delete(ctx, key)
		if err == nil {
			a.History.revoke(ctx, s.Namespace.Name, id)
		}
		if !apierrors.IsNotFound(err) {
			return err
		}
	}
	return apierror.NotFound("API key", id)
}
