package router

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/tenon-faas/tenon/internal/auth"
	"github.com/tenon-faas/tenon/internal/auth/identity"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/call/route"
)

// AuthAnnotation lists, on an HTTPTrigger, the credentials of which a caller needs one.
const AuthAnnotation = "tenon.dev/auth"

// Gate checks the credentials that are a tenant's own.
type Gate interface {
	HasKey(ctx context.Context, namespace, token string) bool
	CheckPerson(ctx context.Context, namespace, token string) error
}

// parseAuth reads the annotation, if it is set.
func parseAuth(value string, set bool) (needs route.Credentials, err error) {
	if !set {
		return 0, nil
	}
	for word := range strings.SplitSeq(value, ",") {
		switch strings.ToLower(strings.TrimSpace(word)) {
		case "api-key":
			needs |= route.APIKey
		case "oidc":
			needs |= route.OIDC
		default:
			return 0, fmt.Errorf("the annotation %s is %.80q; write api-key, oidc or both with a comma, or take it off", AuthAnnotation, value)
		}
	}
	return needs, nil
}

// admit reports whether the caller may have a route, and has answered if not.
func (c *call) admit(rt *route.Route) bool {
	needs := rt.Needs
	if needs == 0 && c.router.login != nil && !c.loggedIn() {
		needs = route.AnyCredential
	}
	return needs == 0 || c.authenticate(rt.Tenant, needs)
}

// authenticate has the caller speak for a tenant if it brings one of these credentials, and has answered if not.
func (c *call) authenticate(namespace string, accepted route.Credentials) bool {
	refused := c.prove(namespace, accepted)
	if refused != nil {
		c.turnAway(refused)
	}
	return refused == nil
}

func (c *call) prove(namespace string, accepted route.Credentials) (refused *apierror.Error) {
	if c.caller.Owns(namespace) {
		return nil
	}
	c.wait(true) // a credential that is not known takes a while
	gate, ctx := c.router.opts.Gate, c.in.Context()
	if c.caller.Key != "" && accepted&route.APIKey != 0 {
		if gate.HasKey(ctx, namespace, c.caller.Key) {
			c.caller = auth.Caller{Tenant: namespace}
			return nil
		}
		return unauthorized("the token is no API key of this route's tenant that is in force and has the scope invoke; make a new one")
	}
	if header, token := c.jwt(); token != "" && accepted&route.OIDC != 0 {
		err := gate.CheckPerson(ctx, namespace, token)
		if err == nil {
			c.dropCredential(header, token)
			c.caller = auth.Caller{Tenant: namespace}
			return nil
		}
		if refused, _ = errors.AsType[*apierror.Error](err); c.router.login == nil {
			return refused
		}
	}
	return c.router.askFor(accepted)
}

func unauthorized(message string) *apierror.Error {
	return &apierror.Error{Status: http.StatusUnauthorized, Message: message}
}

func (r *Router) askFor(accepted route.Credentials) *apierror.Error {
	switch {
	case accepted == route.APIKey:
		return unauthorized("this route is private; send one of its tenant's API keys as Authorization: Bearer")
	case accepted == route.OIDC:
		return unauthorized("this route is private; send an OIDC token of its tenant as Authorization: Bearer")
	case r.login != nil:
		return unauthorized("send a token that is in force as Authorization: Bearer: one from POST " + r.login.Path + ", or for a private route its tenant's own")
	}
	return unauthorized("this function is private; send its tenant's API key or OIDC token as Authorization: Bearer, call it through the console's /fn/, or have its owner make it public")
}

// jwt returns the request's, and its header. X-Auth-Token comes first, which leaves Authorization to the function.
func (c *call) jwt() (header, token string) {
	for _, header := range [...]string{"X-Auth-Token", "Authorization"} {
		if values := c.in.Header[header]; len(values) > 0 {
			if token := auth.Bearer(values[0]); identity.MayBeJWT(token) {
				return header, token
			}
		}
	}
	return "", ""
}

// dropCredential keeps a token from the function, also where it was sent twice.
func (c *call) dropCredential(header, token string) {
	if delete(c.in.Header, header); strings.Contains(c.in.Header.Get("Authorization"), token) {
		delete(c.in.Header, "Authorization")
	}
}

// loggedIn reports whether the request has a token from Fission's login, and takes that out.
func (c *call) loggedIn() bool {
	if login := c.router.login; login != nil && !c.hasLogin {
		if header, token := c.jwt(); token != "" && login.Valid(token) {
			c.dropCredential(header, token)
			c.hasLogin = true
		}
	}
	return c.hasLogin
}

// lockedOut answers, while Fission's login is on, a stranger who asks for what is no function.
func (c *call) lockedOut() bool {
	if c.router.login == nil || c.caller.Known() || c.loggedIn() {
		return false
	}
	c.turnAway(c.router.askFor(route.AnyCredential))
	return true
}
