package executor

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/call/versions"
)

const (
	// catchUpTime is how long Load waits for the caches to have what its caller has just written.
	catchUpTime = 5 * time.Second
	// loadSlack lets a start meet its own timeout before the Load that waits for it does. Only the start's error can
	// say that the function is at fault.
	loadSlack = 5 * time.Second
	// holdTime is how long the instance of a Load waits to be published, whatever its idle timeout.
	holdTime = 45 * time.Second
)

var errCapped = fmt.Errorf("%w: it is over a monthly cap", lease.ErrTenant)

// pendingLoad is the outcome that the Loads of one function wait for. The function's lock guards it.
type pendingLoad struct {
	waiters int
	// done is closed once err is set.
	done chan struct{}
	err  error
}

// Load implements [versions.Loader].
func (e *Executor) Load(ctx context.Context, namespace string, key versions.Key) error {
	t, err := e.catchUp(ctx, namespace, key)
	if err != nil {
		return err
	}
	if t.policy.Load().tenant.Capped != "" {
		return errCapped
	}
	f := lockFunction(t.ensureFunction(key))
	if f == nil {
		return lease.ErrNotFound
	}
	load := f.joinLoadLocked()
	timeout := f.spec.fn.Spec.WaitTimeout() + loadSlack
	f.mu.Unlock()

	select {
	case <-load.done:
		return load.err
	case <-ctx.Done():
		err = ctx.Err()
	case <-time.After(timeout):
		err = lease.ErrTimeout
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	load.waiters--
	if f.load == load && load.waiters == 0 {
		f.load = nil
	}
	return f.endWaitLocked(err)
}

// catchUp returns the tenant once the caches have the key's objects. It asks the API server which version has the key's
// name now, because the name of one that has failed is used again.
func (e *Executor) catchUp(ctx context.Context, namespace string, key versions.Key) (*tenantState, error) {
	var stored fissionv1.FunctionVersion
	if key.Version != "" {
		err := e.opts.Reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: key.Version}, &stored)
		if apierrors.IsNotFound(err) {
			return nil, lease.ErrNotFound
		}
		if err != nil {
			return nil, fmt.Errorf("read the version: %w", err)
		}
	}
	waiting, cancel := context.WithTimeout(ctx, catchUpTime)
	defer cancel()
	var t *tenantState
	err := lifecycle.Until(waiting, func() bool {
		t = e.tenants.Get(namespace)
		o := e.objects.Get(namespace, key.Function)
		return t != nil && o.Has(key) && (key.Version == "" || o.Version(key.Version).UID == stored.UID) &&
			o.KeyOf(key.Version, key.Alias) == key
	})
	switch {
	case err == nil:
		return t, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case t == nil:
		return nil, lease.ErrTenant
	}
	return nil, lease.ErrNotFound
}

// joinLoadLocked adds a Load to those that wait. It ends any backoff, because the owner may have removed its cause.
func (f *function) joinLoadLocked() *pendingLoad {
	if f.load == nil {
		f.load = &pendingLoad{done: make(chan struct{})}
	}
	load := f.load
	load.waiters++
	if f.current != nil {
		f.current.retryAt = time.Time{}
	}
	f.retireAt = time.Time{}
	f.markUsedLocked(time.Now())
	f.reconcileLocked()
	return load
}

// grantLoadLocked lets the Loads succeed if an instance serves, and keeps an instance until the key is published.
func (f *function) grantLoadLocked() {
	if f.load == nil || f.current == nil || f.current.stayingLocked() == 0 {
		return
	}
	now := time.Now()
	f.heldUntil = now.Add(holdTime)
	if f.spec.pointers.production {
		f.shortenHoldLocked(now)
	}
	f.endLoadLocked(nil)
}

// shortenHoldLocked leaves the instance of a Load, whose key has been published, only the time for its first call.
func (f *function) shortenHoldLocked(now time.Time) {
	if end := now.Add(max(f.spec.idle, settleTime)); end.Before(f.heldUntil) {
		f.heldUntil = end
	}
}

// endLoadLocked ends the wait of the Loads, if there are any.
func (f *function) endLoadLocked(err error) {
	if f.load != nil {
		f.load.err = err
		close(f.load.done)
		f.load = nil
	}
}

// blameless returns an error with err's text that is no [lease.Error], and so tells a Load nothing of the function.
func blameless(err error) error { return errors.New("no instance could be started: " + err.Error()) }
