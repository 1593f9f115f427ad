package console

import (
	"cmp"
	"context"
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/auth/account"
	"github.com/tenon-faas/tenon/internal/base/apierror"
)

const (
	// recheckPeriod is how often the credential of an open request is checked again.
	recheckPeriod = time.Second
	// recheckTimeout bounds one check. A check that gets no answer from the API server ends no request.
	recheckTimeout = 3 * time.Second
)

// credentialID is the same for all the requests that one check decides: those with one API key, or those of any of a
// tenant's people.
type credentialID struct {
	tenant types.UID
	// key is the API key itself, and blank for a person.
	key string
}

// rechecks cancels the open requests whose credential is no longer valid. A credential has one timer, however many
// requests it has open. The zero value is ready to use.
type rechecks struct {
	// mu guards open, and the openRequests in it.
	mu   sync.Mutex
	open map[credentialID]*openRequests
}

type openRequests struct {
	timer   *time.Timer
	cancels map[*context.CancelCauseFunc]struct{}
}

// watch runs check periodically until stop is called. If check returns an error, watch calls cancel with it.
func (c *rechecks) watch(id credentialID, check func() error, cancel context.CancelCauseFunc) (stop func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open == nil {
		c.open = map[credentialID]*openRequests{}
	}
	requests := c.open[id]
	if requests == nil {
		requests = &openRequests{cancels: map[*context.CancelCauseFunc]struct{}{}}
		requests.timer = time.AfterFunc(recheckPeriod, func() { c.finishCheck(requests, check()) })
		c.open[id] = requests
	}
	requests.cancels[&cancel] = struct{}{}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(requests.cancels, &cancel)
		if len(requests.cancels) == 0 {
			requests.timer.Stop()
			delete(c.open, id)
		}
	}
}

// finishCheck acts on the result of a check, and schedules the next.
func (c *rechecks) finishCheck(requests *openRequests, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		for cancel := range requests.cancels {
			(*cancel)(err)
		}
	}
	if len(requests.cancels) > 0 {
		requests.timer.Reset(recheckPeriod)
	}
}

// watchCredential cancels the request if its key is revoked or expires, or its tenant is deleted.
func (r *request) watchCredential() {
	if r.tenant.Name == "" {
		return
	}
	// The check can outlive this request, and must not keep it in memory.
	s := r.server
	namespace := r.tenant.Name
	id := credentialID{tenant: r.tenant.UID}
	if r.session.Key != "" {
		c, _ := account.CredentialFrom(r.ctx)
		id.key = cmp.Or(c.Token, r.token())
	}
	stop := s.rechecks.watch(id, func() error { return s.recheck(namespace, id) }, r.cancel)
	r.cleanUps = append(r.cleanUps, stop)
}

// recheck returns a refusal only if the credential is known to be no longer valid.
func (s *Server) recheck(namespace string, id credentialID) error {
	ns := s.Accounts.Namespaces.Get("", namespace)
	if ns == nil || ns.UID != id.tenant || ns.DeletionTimestamp != nil {
		return apierror.New(http.StatusUnauthorized, "the tenant has been deleted; sign in again to get a new one")
	}
	if id.key == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), recheckTimeout)
	defer cancel()
	_, err := s.Accounts.Authenticate(ctx, account.Credential{Token: id.key})
	if apierror.HasStatus(err, http.StatusUnauthorized) {
		return err
	}
	return nil
}
