// Package account finds the tenant that a console credential acts for, and makes that tenant on first use. It also
// manages the tenant's API keys.
//
// A tenant's namespace is named after its owner, so each owner has one. Deleting the namespace undoes neither a
// suspension nor the revocation of a key: see [History].
package account

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/auth"
	"github.com/tenon-faas/tenon/internal/auth/identity"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// The annotations that record whose a namespace is.
const (
	ProviderAnnotation = "tenon.dev/owner-provider"
	// SubjectAnnotation holds the subject's whole SHA-256, since a demo login's subject is its secret.
	SubjectAnnotation = "tenon.dev/owner-subject-sha256"
	// NameAnnotation is for the operator to read: an e-mail address, a subject or a group.
	NameAnnotation = "tenon.dev/owner-name"
	// TeamAnnotation is "true" where the owner is a group.
	TeamAnnotation = "tenon.dev/owner-is-team"
)

const (
	namespacePrefix = "fission-"
	// activeTimeout is how long a request waits for its tenant to be served.
	activeTimeout = 20 * time.Second
	// cacheLag is how long a request waits for the cache to show a namespace that is said to exist.
	cacheLag = 500 * time.Millisecond
)

// Namespaces is the cache of Namespaces.
type Namespaces interface {
	Get(namespace, name string) *corev1.Namespace
	In(namespace string) []*corev1.Namespace
}

// Options configure Accounts.
type Options struct {
	Client     client.Client
	Namespaces Namespaces
	Config     *identity.Config
	Verifier   *identity.Verifier
	History    *History
	Log        *slog.Logger
}

// Accounts signs people in and up. Its state is in the Kubernetes API, and in the History if it must outlast a
// namespace.
type Accounts struct {
	Options
	signUps *signUps
}

// New returns accounts that can be used once the cache has synced.
func New(opts Options) *Accounts {
	return &Accounts{Options: opts, signUps: newSignUps(opts.Config.SignUps)}
}

// Session is the result of checking a credential: who is calling, and for which tenant.
type Session struct {
	Namespace *corev1.Namespace
	// Identity is zero for an API key.
	identity.Identity
	Team string
	// Scopes are those of an API key, and nil for a person.
	Scopes []string
	// Key is the id of an API key.
	Key     string
	Arrival Arrival

	credential Credential
}

// Arrival says what a sign-in has done to its tenant. Sign-ins that race may each report the same.
type Arrival int

const (
	// Returned means that the tenant was there already.
	Returned Arrival = iota
	// SignedUp means that the tenant has been made.
	SignedUp
	// Adopted means that a namespace without a recorded owner has been given this one.
	Adopted
)

// ErrSuspended is the cause of a suspended tenant's refusals.
var ErrSuspended = errors.New("the tenant is suspended")

// NamespaceOf returns the name of a subject's namespace.
func NamespaceOf(subject string) string { return namespacePrefix + digest(subject)[:16] }

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

// SignIn returns the session of someone who has asked to sign in. If they have no tenant, it makes one and waits until
// that is served. A tenant that was deleted while suspended comes back suspended.
func (a *Accounts) SignIn(ctx context.Context, c Credential) (*Session, error) {
	return a.session(ctx, c, true)
}

// Authenticate is SignIn for any other request. It makes a tenant only for an owner who has never had one. So a
// token's very first request works, but a page or script that was left running does not bring a deleted tenant back.
func (a *Accounts) Authenticate(ctx context.Context, c Credential) (*Session, error) {
	return a.session(ctx, c, false)
}

func (a *Accounts) session(ctx context.Context, c Credential, signingIn bool) (*Session, error) {
	if c.Who != nil || !strings.HasPrefix(c.Token, auth.Prefix) {
		return a.sessionOfPerson(ctx, c, signingIn)
	}
	s, err := a.signInWithKey(ctx, c.Token)
	if err != nil {
		return nil, err
	}
	s.Key = keyID(c.Token)
	s.credential = c
	return s, c.checkTenant(s.Namespace)
}

// checkTenant refuses any namespace but the one that the credential is tied to. ns may be nil.
func (c Credential) checkTenant(ns *corev1.Namespace) error {
	if c.Tenant != "" && (ns == nil || ns.UID != c.Tenant || ns.DeletionTimestamp != nil) {
		return tenantIsGone(ErrDeleted)
	}
	return nil
}

func (a *Accounts) identify(ctx context.Context, c Credential) (identity.Identity, error) {
	if c.Who != nil {
		return *c.Who, nil
	}
	return a.Verifier.Verify(ctx, c.Token, c.Env)
}

func (a *Accounts) sessionOfPerson(ctx context.Context, c Credential, signingIn bool) (*Session, error) {
	who, err := a.identify(ctx, c)
	if err != nil {
		return nil, err
	}
	s := &Session{Identity: who, Team: c.Team, credential: c}
	switch {
	case who.Provider == identity.Demo && c.NoDemo != nil:
		return nil, c.NoDemo
	case c.Team != "" && !slices.Contains(who.Teams, c.Team):
		return nil, apierror.New(http.StatusUnauthorized,
			"the token is not of the team %.80q; its teams are %q", c.Team, who.Teams)
	case c.Team == "" && len(who.Teams) > 0:
		s.Team = who.Teams[0]
	}
	name := NamespaceOf(s.owner())
	s.Namespace = a.cached(ctx, name, c.Tenant)
	if err := c.checkTenant(s.Namespace); err != nil {
		return nil, err
	}
	if s.Namespace == nil {
		s.Namespace, err = a.signUp(ctx, name, s, signingIn)
		if err != nil {
			return nil, err
		}
		s.Arrival = SignedUp
	}
	return s, a.checkOwner(ctx, s)
}

// cached returns a namespace from the cache, or nil. Unless uid is blank, it waits up to cacheLag for the namespace
// with that UID, which another replica may have just made.
func (a *Accounts) cached(ctx context.Context, name string, uid types.UID) *corev1.Namespace {
	ns := a.Namespaces.Get("", name)
	if uid == "" || ns != nil && ns.UID == uid {
		return ns
	}
	ctx, cancel := context.WithTimeout(ctx, cacheLag)
	defer cancel()
	_ = lifecycle.Until(ctx, func() bool {
		ns = a.Namespaces.Get("", name)
		return ns != nil && ns.UID == uid
	})
	return ns
}

// keyID returns the id in an API key that matches keyPattern. The id comes before the last part, which is the secret.
func keyID(key string) string {
	parts := strings.Split(key, "_")
	return parts[len(parts)-2]
}

// owner returns the subject that the namespace is named after.
func (s *Session) owner() string {
	if s.Team != "" {
		return "group:" + s.Team
	}
	return s.Subject
}

// Who returns a name for the person that may be shown, or "". It never returns a demo login, which is a secret.
func (s *Session) Who() string {
	if s.Email != "" || s.Provider == identity.Demo {
		return s.Email
	}
	return s.Subject
}

func (s *Session) ownerAnnotations() map[string]string {
	all := map[string]string{ProviderAnnotation: s.Provider, SubjectAnnotation: digest(s.owner())}
	if s.Team != "" {
		all[TeamAnnotation] = "true"
		all[NameAnnotation] = s.Team
	} else if who := s.Who(); who != "" {
		all[NameAnnotation] = who
	}
	return all
}

// checkOwner refuses a session whose namespace records another owner. If it records none, the session adopts it.
func (a *Accounts) checkOwner(ctx context.Context, s *Session) error {
	if !tenant.Of(s.Namespace).Console {
		return apierror.Forbidden(
			"the namespace %s is not managed by the console; ask the operator to label it %s=%s",
			s.Namespace.Name, tenant.ConsoleLabel, tenant.ConsoleName)
	}
	if s.Namespace.Annotations[ProviderAnnotation] == "" {
		if err := a.adopt(ctx, s); err != nil {
			return err
		}
		s.Arrival = Adopted
	}
	got, want := s.Namespace.Annotations, s.ownerAnnotations()
	sameOwner := a.Config.ShareSubjects(got[ProviderAnnotation], s.Provider) &&
		got[SubjectAnnotation] == want[SubjectAnnotation] && got[TeamAnnotation] == want[TeamAnnotation]
	if !sameOwner {
		return apierror.New(http.StatusUnauthorized, "this subject's tenant belongs to another identity; "+
			"sign in the way that it was made, or ask the operator about sharedSubjects")
	}
	return nil
}

// AwaitActive waits until the session's tenant is active, and returns it. It returns a refusal as well if the tenant is
// suspended or being deleted, or is still not active after activeTimeout.
func (a *Accounts) AwaitActive(ctx context.Context, s *Session) (tenant.Tenant, error) {
	ctx, cancel := context.WithTimeout(ctx, activeTimeout)
	defer cancel()
	var problem error
	_ = lifecycle.Until(ctx, func() bool {
		if ns := a.Namespaces.Get("", s.Namespace.Name); ns != nil && ns.UID == s.Namespace.UID {
			s.Namespace = ns
		}
		var permanent bool
		permanent, problem = whyNotServed(s.Namespace)
		return problem == nil || permanent
	})
	return tenant.Of(s.Namespace), problem
}

// whyNotServed returns why a namespace is not served, or nil if it is. lasting is set if waiting would not help.
func whyNotServed(ns *corev1.Namespace) (permanent bool, problem error) {
	unready := func(format string, args ...any) error {
		e := apierror.New(http.StatusServiceUnavailable, format, args...)
		e.RetryAfter = time.Second
		return e
	}
	switch {
	case ns.DeletionTimestamp != nil:
		return true, unready("the tenant is being deleted; once it is gone, signing in makes a new one")
	case ns.Labels[tenant.Label] == "true" && tenant.Of(ns).Suspended:
		return true, &apierror.Error{Status: http.StatusForbidden, Cause: ErrSuspended,
			Message: "the tenant is suspended: it runs nothing and can change nothing, " +
				"and all that it has is kept; ask the operator to resume it"}
	case tenant.PhaseOf(ns) == tenant.Active:
		return false, nil
	case ns.Labels[tenant.Label] != "true":
		return true, apierror.Forbidden(
			"the tenant is suspended; its functions are kept, and the operator can label it %s=true again",
			tenant.Label)
	}
	return false, unready("the tenant is not ready yet; GET /console/api/ns/status says what it waits for")
}
