package router

import (
	"context"
	"errors"
	"net/http"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/auth"
	"github.com/tenon-faas/tenon/internal/auth/gate"
	"github.com/tenon-faas/tenon/internal/auth/identity"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/call/route"
)

// Gate checks the credentials that belong to a tenant: its API keys, and the OIDC tokens of its people.
type Gate interface {
	HasKey(ctx context.Context, namespace, token string) bool
	CheckPerson(ctx context.Context, namespace, token string) error
}

// WatchGate adds a watch of API keys to a cluster that is not running yet, and returns a gate that uses it.
func WatchGate(cluster *kube.Routing, providers *identity.Config) Gate {
	keys := kube.Watch(cluster, &tenonv1.APIKey{}, "", metav1.ListOptions{})
	return gate.New(keys, cluster.Namespaces, providers)
}

// authorize reports whether the caller may use a route. If not, it has sent the refusal.
//
// While Fission's login is on, a public route needs either that login or one of the tenant's own credentials.
func (c *call) authorize(rt *route.Route) bool {
	needs := rt.Needs
	if needs == 0 && c.router.login != nil && !c.checkLogin() {
		needs = route.AnyCredential
	}
	if needs == 0 {
		return true
	}
	refusal := c.authenticate(rt.Tenant, needs)
	if refusal != nil {
		c.refuseWith(refusal)
		c.logUnauthorized(rt)
	}
	return refusal == nil
}

// authenticate looks in the request for a credential of the tenant, of one of the accepted kinds. If there is one, the
// caller counts as that tenant from then on, and the function does not see the credential. Otherwise authenticate
// returns the refusal, without sending it. The operator and the tenant's own token always pass.
func (c *call) authenticate(namespace string, accepted route.Credentials) *apierror.Error {
	if c.caller.Owns(namespace) {
		return nil
	}
	c.setEvictable(true) // the gate takes a while over a credential that it does not know
	gate := c.router.opts.Gate
	if c.caller.Key != "" && accepted&route.APIKey != 0 {
		if !gate.HasKey(c.in.Context(), namespace, c.caller.Key) {
			return unauthorized("the token is no API key of this route's tenant " +
				"that is in force and has the scope invoke; make a new one")
		}
		c.caller = auth.Caller{Tenant: namespace}
		return nil
	}
	if header, token := c.findJWT(); token != "" && accepted&route.OIDC != 0 {
		err := gate.CheckPerson(c.in.Context(), namespace, token)
		if err == nil {
			c.removeToken(header, token)
			c.caller = auth.Caller{Tenant: namespace}
			return nil
		}
		// With Fission's login on, the token may be an expired one from that login, and the gate's reason misleading.
		if refusal, ok := errors.AsType[*apierror.Error](err); ok && c.router.login == nil {
			return refusal
		}
	}
	return c.router.credentialRequired(accepted)
}

// checkStillPublic refuses an anonymous call whose function became private while the call waited, for an instance or
// in the store. The instance may already have code that was never public.
func (c *call) checkStillPublic() error {
	if c.storedAnonymously && c.isPrivate() {
		return unauthorized("the function has become private since a caller with no credential stored this call; " +
			"replay the call to run it")
	}
	becamePrivate := c.route != nil && c.route.BecamePrivate != nil && c.route.BecamePrivate.Load()
	becamePrivate = becamePrivate || c.route != nil && c.previewLabel() != "" && c.isPrivate()
	if becamePrivate && !c.caller.Owns(c.namespace) {
		return c.router.credentialRequired(route.AnyCredential)
	}
	return nil
}

// isPrivate reports whether what is called needs a credential now. A stage's own host does not follow its function.
func (c *call) isPrivate() bool {
	if label := c.previewLabel(); label != "" {
		return !c.router.routes.IsPublicPreview(label)
	}
	return c.router.isPrivate(c.namespace, c.function)
}

// isPrivate reports whether a function exists and needs a credential.
func (r *Router) isPrivate(namespace, function string) bool {
	fn := r.opts.Cluster.Functions.Get(namespace, function)
	return fn != nil && r.opts.Cluster.Settings.Get(namespace, function).Private(fn)
}

// previewLabel returns the first label of the call's host if that is a stage's or a version's, and otherwise "".
func (c *call) previewLabel() string {
	if c.alias == "" && c.version == "" || !c.onFunctionHost() {
		return ""
	}
	label, _ := c.router.domain.Label(hostOf(c.in))
	if !route.IsPreviewLabel(label) {
		return ""
	}
	return label
}

func unauthorized(message string) *apierror.Error {
	return &apierror.Error{Status: http.StatusUnauthorized, Message: message}
}

// credentialRequired returns the 401 that tells a caller which credentials are accepted.
func (r *Router) credentialRequired(accepted route.Credentials) *apierror.Error {
	switch {
	case accepted == route.APIKey:
		return unauthorized("this route is private; send one of its tenant's API keys as Authorization: Bearer")
	case accepted == route.OIDC:
		return unauthorized("this route is private; send an OIDC token of its tenant as Authorization: Bearer")
	case r.login != nil:
		return unauthorized("send a token that is in force as Authorization: Bearer: one from POST " + r.login.Path +
			", or for a private route its tenant's own")
	}
	return unauthorized("this function is private; send its tenant's API key or OIDC token as Authorization: Bearer, " +
		"call it through the console's /fn/, or have its owner make it public")
}

// findJWT returns the request's JWT and the name of the header that holds it. X-Auth-Token is tried first, so that a
// caller can leave Authorization to the function.
func (c *call) findJWT() (header, token string) {
	for _, header := range [...]string{"X-Auth-Token", "Authorization"} {
		if values := c.in.Header[header]; len(values) > 0 {
			if token := auth.Bearer(values[0]); identity.MayBeJWT(token) {
				return header, token
			}
		}
	}
	return "", ""
}

// removeToken keeps a token from the function, also if the caller sent it in both headers.
func (c *call) removeToken(header, token string) {
	delete(c.in.Header, header)
	if strings.Contains(c.in.Header.Get("Authorization"), token) {
		delete(c.in.Header, "Authorization")
	}
}

// checkLogin reports whether the request came with a valid token of Fission's login, and removes that token.
func (c *call) checkLogin() bool {
	if login := c.router.login; login != nil && !c.loggedIn {
		if header, token := c.findJWT(); token != "" && login.Valid(token) {
			c.removeToken(header, token)
			c.loggedIn = true
		}
	}
	return c.loggedIn
}

// requireLogin guards the answers that come from no function, such as a 404 or the version. While Fission's login is
// on, an anonymous caller gets a 401 instead, and requireLogin reports false.
func (c *call) requireLogin() bool {
	if c.router.login == nil || c.caller.Known() || c.checkLogin() {
		return true
	}
	c.refuseWith(c.router.credentialRequired(route.AnyCredential))
	return false
}
