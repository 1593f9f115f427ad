package console

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/auth/account"
	"github.com/tenon-faas/tenon/internal/auth/identity"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/console/deploy"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// signInID names the one operation that makes a tenant again after it was deleted.
const signInID = "signIn"

func (s *Server) addIdentity() {
	add(s, operation{id: signInID, method: http.MethodPost, path: "/auth", changesNothing: true, whileSuspended: true, summary: "Check a token, and make its tenant if there is none"}, s.signIn)
	add(s, operation{id: "getStatus", method: http.MethodGet, path: "/ns/status", needs: needToken, summary: "Get the stages of the tenant"}, s.status)
	add(s, operation{id: "listKeys", method: http.MethodGet, path: "/keys", needs: needPerson, summary: "List the API keys"}, s.listKeys)
	add(s, operation{id: "createKey", method: http.MethodPost, path: "/keys", needs: needPerson, status: http.StatusCreated, summary: "Make an API key"}, s.createKey)
	add(s, operation{id: "revokeKey", method: http.MethodDelete, path: "/keys/{id}", needs: needPerson, summary: "Revoke an API key"}, s.revokeKey)
}

// SignIn is a credential.
type SignIn struct {
	Token string `json:"token"`
	Env   string `json:"env,omitempty" doc:"The provider's name. Without it the token's issuer picks one, or they are tried in order"`
	Team  string `json:"team,omitempty" doc:"One of the token's teams. The first by default"`
}

// SignedIn says whose a token is.
type SignedIn struct {
	OK        bool     `json:"ok"`
	Env       string   `json:"env"`
	Namespace string   `json:"namespace"`
	Email     string   `json:"email"`
	Prefix    string   `json:"prefix" doc:"What the tenant's routes start with"`
	Team      string   `json:"team,omitempty"`
	Teams     []string `json:"teams,omitempty"`
	Scopes    []string `json:"scopes,omitempty" doc:"Those of an API key"`
	Suspended bool     `json:"suspended,omitempty" doc:"Set while the tenant can only read its status, quota, usage and audit trail"`
}

func (s *Server) signIn(r *request, in *SignIn) (SignedIn, error) {
	c, ok := account.CredentialFrom(r.ctx)
	if !ok {
		c = account.Credential{Token: strings.TrimSpace(in.Token), Env: in.Env, Team: in.Team}
	}
	if c.Token == "" && c.Who == nil {
		return SignedIn{}, apierror.Invalid("token is missing; send a JWT, an API key or a demo login")
	}
	if err := r.signIn(c); err != nil {
		return SignedIn{}, err
	}
	err, who := r.awaitTenant(), r.session
	env := who.Provider
	if env == "" || env == identity.Demo {
		env = cmp.Or(in.Env, identity.DefaultEnv)
	}
	return SignedIn{
		OK: true, Env: env, Namespace: r.tenant.Name, Email: who.Email, Prefix: "/" + r.tenant.Prefix(), Team: who.Team, Teams: who.Teams, Scopes: who.Scopes,
		Suspended: r.tenant.Suspended,
	}, err
}

// Status says how far a tenant is.
type Status struct {
	Namespace string  `json:"namespace"`
	Ready     bool    `json:"ready"`
	Phase     string  `json:"phase"`
	Stages    []Stage `json:"stages"`
}

// Stage is one step of making a tenant.
type Stage struct {
	Name    string `json:"name" enum:"created,rbac,control-plane"`
	Ready   bool   `json:"ready"`
	Message string `json:"message"`
}

func (s *Server) status(r *request, _ *none) (Status, error) {
	ns := r.session.Namespace
	phase := cmp.Or(tenant.PhaseOf(ns), tenant.Discovered)
	stages := []Stage{
		{Name: "created", Ready: true, Message: "The namespace exists."},
		{Name: "rbac", Ready: true, Message: "Access and isolation are in place."},
		{Name: "control-plane", Ready: true, Message: "Functions are served."},
	}
	if ns.DeletionTimestamp != nil {
		stages[0].Ready, stages[0].Message = false, "The namespace is being deleted."
	}
	for _, part := range tenant.PartsOf(ns) {
		stage := &stages[2]
		if part.Name == "access" || part.Name == "isolation" {
			stage = &stages[1]
		}
		if part.State != tenant.PartReady && (stage.Ready || part.Error != "") {
			stage.Ready, stage.Message = false, cmp.Or(part.Error, "The tenant is "+string(phase)+".")
		}
	}
	if phase != tenant.Active && stages[2].Ready {
		stages[2].Ready, stages[2].Message = false, "The tenant is "+string(phase)+"."
	}
	return Status{Namespace: ns.Name, Ready: phase == tenant.Active && stages[0].Ready, Phase: string(phase), Stages: stages}, nil
}

// NewKey asks for an API key.
type NewKey struct {
	Name   string   `json:"name,omitempty" doc:"What it is for"`
	Scopes []string `json:"scopes" enum:"read,invoke,deploy" doc:"deploy includes read"`
	TTL    string   `json:"ttl,omitempty" doc:"When it expires, such as 90d. Never by default"`
}

// Key is an API key.
type Key struct {
	ID        string     `json:"id"`
	Name      string     `json:"name"`
	Scopes    []string   `json:"scopes"`
	CreatedAt time.Time  `json:"created_at"`
	CreatedBy string     `json:"created_by"`
	ExpiresAt *time.Time `json:"expires_at"`
	Key       string     `json:"key,omitempty" doc:"The key itself, which is shown only when it is made"`
}

func keyOf(key *tenonv1.APIKey) Key {
	k := Key{ID: key.Name, Name: key.Spec.Label, Scopes: key.Spec.Scopes, CreatedAt: key.CreationTimestamp.UTC(), CreatedBy: key.Spec.CreatedBy}
	if key.Spec.ExpiresAt != nil {
		k.ExpiresAt = orNull(key.Spec.ExpiresAt.Time)
	}
	return k
}

func (s *Server) listKeys(r *request, _ *none) ([]Key, error) {
	stored, err := s.Accounts.Keys(r.ctx, r.session)
	keys := make([]Key, len(stored))
	for i := range stored {
		keys[i] = keyOf(&stored[i])
	}
	return keys, err
}

func (s *Server) createKey(r *request, in *NewKey) (Key, error) {
	expiry, err := deploy.ExpiryAfter(in.TTL)
	if err != nil {
		return Key{}, err
	}
	token, stored, err := s.Accounts.NewKey(r.ctx, r.session, in.Name, in.Scopes, expiry)
	if err != nil {
		return Key{}, err
	}
	key := keyOf(stored)
	key.Key, r.object = token, key.ID
	return key, nil
}

// Deleted names what is gone.
type Deleted struct {
	Deleted bool   `json:"deleted"`
	Name    string `json:"name"`
}

func (s *Server) revokeKey(r *request, _ *none) (Deleted, error) {
	return Deleted{true, r.PathValue("id")}, s.Accounts.Revoke(r.ctx, r.session, r.PathValue("id"))
}
