package console

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/auth"
	"github.com/tenon-faas/tenon/internal/auth/account"
	"github.com/tenon-faas/tenon/internal/auth/identity"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/console/api"
)

// need is what an operation requires of its caller. Most are the scope that an API key must have.
type need string

const (
	needNothing need = ""
	// needToken takes any valid credential, even while its tenant is not being served.
	needToken need = "token"
	// needPerson refuses every API key.
	needPerson need = "person"
	needRead   need = tenonv1.ScopeRead
	needInvoke need = tenonv1.ScopeInvoke
	needDeploy need = tenonv1.ScopeDeploy
	// needInvokeOrRead lets a key that can only invoke fetch the result of its stored calls.
	needInvokeOrRead = needInvoke + " or " + needRead
)

// grantedBy reports whether one of an API key's scopes will do.
func (n need) grantedBy(scopes []string) bool {
	if n == needInvokeOrRead {
		return needInvoke.grantedBy(scopes) || needRead.grantedBy(scopes)
	}
	return slices.Contains(scopes, string(n)) || n == needRead && needDeploy.grantedBy(scopes)
}

// token returns the token in the headers, or "".
func (r *request) token() string {
	token := strings.TrimSpace(r.Header.Get(api.TokenHeader))
	if header := r.Header.Get("Authorization"); token == "" && auth.Bearer(header) != header {
		return auth.Bearer(header)
	}
	return token
}

// authorize authenticates the caller, checks that it may use the operation, and waits for its tenant to be served.
func (r *request) authorize() error {
	needs := r.op.needs
	if needs == needNothing {
		return nil
	}
	c, ok := account.CredentialFrom(r.ctx)
	if !ok {
		c = account.Credential{Token: r.token()}
	}
	if c.Token == "" && c.Who == nil {
		return apierror.New(http.StatusUnauthorized, "send a token, in the header %s or as Authorization: Bearer",
			api.TokenHeader)
	}
	if err := r.signIn(c); err != nil || needs == needToken {
		return err
	}
	switch scopes := r.session.Scopes; {
	case scopes == nil, needs.grantedBy(scopes): // a person has no scopes, and may do everything
		return r.awaitTenant()
	case needs == needPerson:
		return apierror.Forbidden("an API key cannot manage keys; sign in as a person")
	}
	return apierror.Forbidden("the API key lacks the scope %s; make one that has it", needs)
}

// signIn checks a credential, and sets r.session.
func (r *request) signIn(c account.Credential) error {
	c.Env = cmp.Or(c.Env, r.Header.Get(api.EnvHeader))
	c.Team = cmp.Or(c.Team, r.Header.Get(api.TeamHeader))
	c.NoDemo = r.demoRefusal()
	authenticate := r.server.Accounts.Authenticate
	if r.op.id == signInID {
		authenticate = r.server.Accounts.SignIn
	}
	session, err := authenticate(r.ctx, c)
	if err == nil {
		r.session = session
		r.recordArrival()
	}
	return err
}

// awaitTenant sets r.tenant, once the tenant is served.
func (r *request) awaitTenant() (err error) {
	r.tenant, err = r.server.Accounts.AwaitActive(r.ctx, r.session)
	if r.op.whileSuspended && errors.Is(err, account.ErrSuspended) {
		return nil
	}
	return err
}

// demoRefusal returns the refusal that a demo login would get, or nil. It keeps a page of another site from signing in,
// either with a cross-origin request or by pointing its own name at loopback.
func (r *request) demoRefusal() error {
	host := (&url.URL{Host: r.Host}).Hostname()
	knownHost := identity.IsLoopback(host) || slices.Contains(r.server.Config.DemoHosts, strings.ToLower(host))
	switch {
	case isLoopback(r.server.Address) && !knownHost:
		return apierror.New(http.StatusUnauthorized,
			"demo logins are not taken under the host %.80q; "+
				"use localhost, or have the operator add it to --demo-logins-hosts", host)
	case new(http.CrossOriginProtection).Check(r.Request) != nil:
		return apierror.New(http.StatusUnauthorized, "demo logins are not taken from pages of other sites")
	}
	return nil
}
