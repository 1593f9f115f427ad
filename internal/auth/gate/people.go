package gate

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenon-faas/tenon/internal/auth/account"
	"github.com/tenon-faas/tenon/internal/auth/identity"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// CallersAnnotation lists, on a Namespace, who beside its owner may call its
// functions: provider/subject or provider/group:team, with commas between them.
const CallersAnnotation = "tenon.dev/callers"

const (
	// verifiedTime is how long a verified token is cached, and maxVerified how many are.
	verifiedTime = 5 * time.Second
	maxVerified  = 10_000
	teamPrefix   = "group:"
)

// verifiedTokens caches a *person for each token. The whole cache is replaced at the time until, so it needs no
// eviction.
type verifiedTokens struct {
	until  time.Time
	people sync.Map
	count  atomic.Int64
}

type person struct {
	provider string
	expiry   time.Time
	// names are the subject, and then the teams.
	names []principal
}

// principal is a person's subject, or "group:" and one of their teams. A namespace records its owner by the digest.
type principal struct {
	text, digest string
	team         bool
}

func newPrincipal(text string, team bool) principal {
	sum := sha256.Sum256([]byte(text))
	return principal{text, hex.EncodeToString(sum[:]), team}
}

// CheckPerson returns a refusal unless a JWT belongs to someone who may call a tenant's functions.
func (g *Gate) CheckPerson(ctx context.Context, namespace, token string) error {
	who, err := g.identify(ctx, token)
	if err != nil {
		return err
	}
	if ns := g.owners.Get(namespace); ns != nil {
		for _, n := range who.names {
			if g.isOwner(ns, who.provider, n) || g.isListedCaller(ns, who.provider, n) {
				return nil
			}
		}
	}
	return apierror.New(http.StatusUnauthorized,
		"the token is of nobody who may call this route; use one of its tenant's")
}

// isOwner reports whether the console has recorded a person or team as the owner of a namespace.
func (g *Gate) isOwner(ns *corev1.Namespace, provider string, n principal) bool {
	owner := ns.Annotations
	return owner[account.SubjectAnnotation] == n.digest &&
		(owner[account.TeamAnnotation] == "true") == n.team &&
		g.config.ShareSubjects(owner[account.ProviderAnnotation], provider) &&
		ns.Labels[tenant.ConsoleLabel] == tenant.ConsoleName
}

// isListedCaller reports whether a namespace's CallersAnnotation names a person or team. A person whose subject merely
// starts with "group:" does not pass for the team.
func (g *Gate) isListedCaller(ns *corev1.Namespace, provider string, n principal) bool {
	for caller := range strings.SplitSeq(ns.Annotations[CallersAnnotation], ",") {
		listedProvider, text, _ := strings.Cut(strings.TrimSpace(caller), "/")
		isTeam := strings.HasPrefix(text, teamPrefix)
		if text == n.text && isTeam == n.team && g.config.ShareSubjects(listedProvider, provider) {
			return true
		}
	}
	return false
}

func (g *Gate) identify(ctx context.Context, token string) (*person, error) {
	now := time.Now()
	known := g.verified.Load()
	if now.After(known.until) {
		g.verified.CompareAndSwap(known, &verifiedTokens{until: now.Add(verifiedTime)})
		known = g.verified.Load()
	}
	if found, ok := known.people.Load(token); ok && now.Before(found.(*person).expiry) {
		return found.(*person), nil
	}
	who, err := g.verifier.Check(ctx, token, "")
	if err != nil {
		return nil, err
	}
	p := personOf(who)
	if known.count.Add(1) <= maxVerified {
		known.people.Store(token, p)
	}
	return p, nil
}

func personOf(who identity.Identity) *person {
	p := &person{provider: who.Provider, expiry: who.Expiry(), names: []principal{newPrincipal(who.Subject, false)}}
	for _, team := range who.Teams {
		p.names = append(p.names, newPrincipal(teamPrefix+team, true))
	}
	return p
}
