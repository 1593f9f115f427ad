package console

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/tenon-faas/tenon/internal/auth/account"
	"github.com/tenon-faas/tenon/internal/auth/identity"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/console/api"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// signInID is the id of the only operation that creates a tenant again after it was deleted.
const signInID = "signIn"

func (s *Server) addIdentity() {
	addJSON(s, operation{
		id: signInID, method: http.MethodPost, path: "/auth", changesNothing: true, whileSuspended: true,
		summary: "Check a token, and make its tenant if there is none",
	}, s.signIn)
	addJSON(s, operation{
		id: "getStatus", method: http.MethodGet, path: "/ns/status", needs: needToken,
		summary: "Get the stages of the tenant",
	}, s.status)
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
	err := r.awaitTenant()
	who := r.session
	env := who.Provider
	if env == "" || env == identity.Demo {
		env = cmp.Or(in.Env, identity.DefaultEnv)
	}
	return api.SignedIn{
		OK: true, Env: env, Namespace: r.tenant.Name, Email: who.Email, Prefix: "/" + r.tenant.Prefix(),
		Team: who.Team, Teams: who.Teams, Scopes: who.Scopes, Suspended: r.tenant.Suspended,
	}, err
}

// status sums up the parts of a tenant in the three stages that the API shows.
func (s *Server) status(r *request, _ *none) (api.Status, error) {
	ns := r.session.Namespace
	phase := cmp.Or(tenant.PhaseOf(ns), tenant.Discovered)
	created := api.Stage{Name: "created", Ready: true, Message: "The namespace exists."}
	access := api.Stage{Name: "rbac", Ready: true, Message: "Access and isolation are in place."}
	serving := api.Stage{Name: "control-plane", Ready: true, Message: "Functions are served."}
	markUnready := func(stage *api.Stage, message string) {
		stage.Ready = false
		stage.Message = cmp.Or(message, "The tenant is "+string(phase)+".")
	}
	if ns.DeletionTimestamp != nil {
		markUnready(&created, "The namespace is being deleted.")
	}
	for _, part := range tenant.PartsOf(ns) {
		stage := &serving
		if part.Name == "access" || part.Name == "isolation" {
			stage = &access
		}
		if part.State != tenant.PartReady && (stage.Ready || part.Error != "") {
			markUnready(stage, part.Error)
		}
	}
	if phase != tenant.Active && serving.Ready {
		markUnready(&serving, "")
	}
	return api.Status{
		Namespace: ns.Name, Ready: phase == tenant.Active && created.Ready, Phase: string(phase),
		Stages: []api.Stage{created, access, serving},
	}, nil
}
