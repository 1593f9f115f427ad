package gate

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"slices"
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
	// verifiedTime is how long a signature is not checked again.
	verifiedTime = 5 * time.Second
	maxVerified  = 10_000
	teamPrefix   = "group:"
)

// verifiedTokens holds a *person by token, and is dropped whole when its time is up.
type verifiedTokens struct {
	until  time.Time
	people sync.Map
	count  atomic.Int64
}

type person struct {
	provider string
	expiry   time.Time
	// names are the subject, and then the teams.
	names []name
}

type name struct {
	text, digest string
	team         bool
}

func nameOf(text string, team bool) name {
	sum := sha256.Sum256([]byte(text))
	return name{text, hex.EncodeToString(sum[:]), team}
}

// CheckPerson returns a refusal unless a JWT is of someone who may call a tenant's functions.
func (g *Gate) CheckPerson(ctx context.Context, namespace, token string) error {
	who, err := g.identify(ctx, token)
	if err != nil {
		return err
	}
	if ns := g.owners.Get(namespace); ns != nil && slices.ContainsFunc(who.names, func(n name) bool { return g.admits(ns, who.provider, n) }) {
		return nil
	}
	return apierror.New(http.StatusUnauthorized, "the token is of nobody who may call this route; use one of its tenant's")
}

func (g *Gate) admits(ns *corev1.Namespace, provider string, n name) bool {
	owner := ns.Annotations
	if owner[account.SubjectAnnotation] == n.digest && (owner[account.TeamAnnotation] == "true") == n.team &&
		g.config.ShareSubjects(owner[account.ProviderAnnotation], provider) && ns.Labels[tenant.ConsoleLabel] == tenant.ConsoleName {
		return true
	}
	for caller := range strings.SplitSeq(owner[CallersAnnotation], ",") {
		of, text, _ := strings.Cut(strings.TrimSpace(caller), "/")
		if text == n.text && strings.HasPrefix(text, teamPrefix) == n.team && g.config.ShareSubjects(of, provider) {
			return true
		}
	}
	return false
}

func (g *Gate) identify(ctx context.Context, token string) (*person, error) {
	now, known := time.Now(), g.verified.Load()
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
	p := &person{provider: who.Provider, expiry: who.Expiry(), names: []name{nameOf(who.Subject, false)}}
	for _, team := range who.Teams {
		p.names = append(p.names, nameOf(teamPrefix+team, true))
	}
	return p
}
