package console

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/tenon-faas/tenon/internal/console/api"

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

func (s *Server) signIn(r *request, in *api.SignIn) (api.SignedIn, error) {
	c, ok := account.CredentialFrom(r.ctx)
	if !ok {
		c = account.Credential{Token: strings.TrimSpace(in.Token), Env: in.Env, Team: in.Team}
	}
	if c.Token == "" && c.Who == nil {
		return api.SignedIn{}, apierror.Invalid("token is missing; send a JWT, an API key or a demo login")
	}
	if err := r.signIn(c); err != nil {
		return api.SignedIn{}, err
	}
	err, who := r.awaitTenant(), r.session
	env := who.Provider
	if env == "" || env == identity.Demo {
		env = cmp.Or(in.Env, identity.DefaultEnv)
	}
	return api.SignedIn{
		OK: true, Env: env, Namespace: r.tenant.Name, Email: who.Email, Prefix: "/" + r.tenant.Prefix(), Team: who.Team, Teams: who.Teams, Scopes: who.Scopes,
		Suspended: r.tenant.Suspended,
	}, err
}

func (s *Server) status(r *request, _ *none) (api.Status, error) {
	ns := r.session.Namespace
	phase := cmp.Or(tenant.PhaseOf(ns), tenant.Discovered)
	stages := []api.Stage{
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
	return api.Status{Namespace: ns.Name, Ready: phase == tenant.Active && stages[0].Ready, Phase: string(phase), Stages: stages}, nil
}

func keyOf(key *tenonv1.APIKey) api.Key {
	k := api.Key{ID: key.Name, Name: key.Spec.Label, Scopes: key.Spec.Scopes, CreatedAt: key.CreationTimestamp.UTC(), CreatedBy: key.Spec.CreatedBy}
	if key.Spec.ExpiresAt != nil {
		k.ExpiresAt = orNull(key.Spec.ExpiresAt.Time)
	}
	return k
}

func (s *Server) listKeys(r *request, _ *none) ([]api.Key, error) {
	stored, err := s.Accounts.Keys(r.ctx, r.session)
	keys := make([]api.Key, len(stored))
	for i := range stored {
		keys[i] = keyOf(&stored[i])
	}
	return keys, err
}

func (s *Server) createKey(r *request, in *api.NewKey) (api.Key, error) {
	expiry, err := deploy.ExpiryAfter(in.TTL)
	if err != nil {
		return api.Key{}, err
	}
	token, stored, err := s.Accounts.NewKey(r.ctx, r.session, in.Name, in.Scopes, expiry)
	if err != nil {
		return api.Key{}, err
	}
	key := keyOf(stored)
	key.Key, r.object = token, key.ID
	return key, nil
}

func (s *Server) revokeKey(r *request, _ *none) (api.Deleted, error) {
	return deleted(r.PathValue("id")), s.Accounts.Revoke(r.ctx, r.session, r.PathValue("id"))
}
