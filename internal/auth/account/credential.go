package account

import (
	"context"
	"errors"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/auth/identity"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
)

// recheckPeriod is how often the credential of a request that stays open is checked again.
const recheckPeriod = 2 * time.Second

// Credential is what a request presents to prove who sent it.
type Credential struct {
	Token string
	// Who, unless nil, is a person whose token was verified earlier, and takes the place of Token.
	Who *identity.Identity
	// Env picks the provider, and Team one of the token's teams. Either may be blank.
	Env, Team string
	// NoDemo, unless nil, is the refusal to return if the token turns out to be a demo login.
	NoDemo error

	// Tenant, unless blank, is the UID of the only namespace that the credential is good for.
	Tenant types.UID
	// Existing forbids making a tenant for this credential. A Tenant that is not blank does so too.
	Existing bool
}

type credentialKey struct{}

// WithCredential lets a request from within the process carry a credential that no header can express.
func WithCredential(ctx context.Context, c Credential) context.Context {
	return context.WithValue(ctx, credentialKey{}, c)
}

// CredentialFrom returns what WithCredential has put in a context.
func CredentialFrom(ctx context.Context) (Credential, bool) {
	c, ok := ctx.Value(credentialKey{}).(Credential)
	return c, ok
}

// AwaitRevocation rechecks a session's credential periodically, for a request that stays open. It returns the refusal
// once the key is revoked, the token has expired or the tenant is deleted, and nil once ctx has ended. A check that
// fails for another reason, such as a provider that is down, does not end the session.
func (a *Accounts) AwaitRevocation(ctx context.Context, s *Session) error {
	c := s.credential
	c.Tenant = s.Namespace.UID
	for lifecycle.Sleep(ctx, recheckPeriod) {
		_, err := a.Authenticate(ctx, c)
		if apierror.HasStatus(err, http.StatusUnauthorized) || apierror.HasStatus(err, http.StatusForbidden) {
			return err
		}
	}
	return nil
}

// The causes of a refusal for a credential that has no tenant.
var (
	ErrDeleted  = errors.New("the tenant has been deleted")
	ErrNoTenant = errors.New("there is no tenant yet")
)

func tenantIsGone(cause error) error {
	message := cause.Error() + "; to get a new one, sign in: on the console's page, with tenon login, or by POST /auth"
	return &apierror.Error{Status: http.StatusUnauthorized, Message: message, Cause: cause}
}
