package account

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/auth/identity"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// podSecurityLabel names the Pod Security level that a cluster enforces in a namespace.
const podSecurityLabel = "pod-security.kubernetes.io/enforce"

// signUps enforces the operator's limits on the rate of sign-ups and the number of tenants.
type signUps struct {
	rules   identity.SignUps
	limiter *rate.Limiter
	flights singleflight.Group

	// mu guards pending, and makes counting the tenants and adding one a single step.
	mu sync.Mutex
	// pending holds the namespaces that are being made, which the cache may not have yet.
	pending map[string]bool
}

func newSignUps(rules identity.SignUps) *signUps {
	limiter := rate.NewLimiter(rate.Limit(rules.PerMinute)/60, rules.PerMinute)
	return &signUps{rules: rules, limiter: limiter, pending: map[string]bool{}}
}

// reserve checks the limits for a new namespace, and counts it as a tenant until release is called.
func (s *signUps) reserve(name string, namespaces Namespaces) (release func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	count := len(s.pending)
	for _, ns := range namespaces.In("") {
		if ns.Labels[tenant.ConsoleLabel] == tenant.ConsoleName && !s.pending[ns.Name] {
			count++
		}
	}
	if count >= s.rules.MaxTenants {
		return nil, apierror.Forbidden("sign-ups are closed: there are %d tenants, and the operator's limit is %d",
			count, s.rules.MaxTenants)
	}
	if !s.limiter.Allow() {
		return nil, apierror.TooManyRequests(time.Minute/time.Duration(s.rules.PerMinute),
			"more than %d tenants have signed up within a minute; try again shortly", s.rules.PerMinute)
	}
	s.pending[name] = true
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.pending, name)
	}, nil
}

// signUp makes the session's namespace, if the rules allow. Requests that race all get the same one.
func (a *Accounts) signUp(ctx context.Context, name string, s *Session, signingIn bool) (*corev1.Namespace, error) {
	if s.credential.Existing {
		return nil, tenantIsGone(ErrNoTenant)
	}
	past, err := a.History.get(ctx, name)
	if err != nil {
		return nil, apierror.Unavailable("storage, which a sign-up needs,", err)
	}
	if past.UID != "" && !signingIn {
		if ns := a.cached(ctx, name, past.UID); ns != nil { // a request that raced this one has made it
			return ns, nil
		}
		return nil, tenantIsGone(ErrDeleted)
	}
	if err := a.Verifier.Admit(ctx, s.Identity, s.credential.Token); err != nil {
		return nil, err
	}
	made, err, _ := a.signUps.flights.Do(name, func() (any, error) {
		if ns := a.Namespaces.Get("", name); ns != nil {
			return ns, nil
		}
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), activeTimeout)
		defer cancel()
		return a.create(ctx, name, s, past.Suspended)
	})
	return made.(*corev1.Namespace), err
}

// create makes a namespace, and waits until it is served or waiting would not help.
func (a *Accounts) create(ctx context.Context, name string, s *Session, suspended bool) (*corev1.Namespace, error) {
	release, err := a.signUps.reserve(name, a.Namespaces)
	if err != nil {
		return nil, err
	}
	defer release()
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: name, Annotations: s.ownerAnnotations(),
		Labels: map[string]string{
			tenant.Label: "true", tenant.ConsoleLabel: tenant.ConsoleName, podSecurityLabel: "restricted",
		},
	}}
	if suspended {
		ns.Labels[tenant.SuspendedLabel] = "true"
	}
	err = a.Client.Create(ctx, ns)
	if err == nil {
		a.Log.Info("signed up", "namespace", name, "provider", s.Provider)
	} else if !apierrors.IsAlreadyExists(err) {
		return nil, err
	}
	_ = lifecycle.Until(ctx, func() bool {
		ns = a.Namespaces.Get("", name)
		if ns == nil {
			return false
		}
		permanent, problem := whyNotServed(ns)
		return permanent || !tenant.Of(ns).Console || problem == nil && a.hasRightsIn(ctx, name)
	})
	if ns == nil {
		return nil, apierror.Unavailable("the Kubernetes API", ctx.Err())
	}
	return ns, nil
}

// hasRightsIn reports whether the API server lets the console into a namespace. Its view of a new tenant's role binding
// can lag behind the tenant's phase.
func (a *Accounts) hasRightsIn(ctx context.Context, namespace string) bool {
	err := a.Client.List(ctx, &tenonv1.APIKeyList{}, client.InNamespace(namespace), client.Limit(1))
	return !apierrors.IsForbidden(err)
}

// adopt records the session as the owner of a namespace that Fission's console made. If two race, the first wins, and
// the other returns with the winner's annotations in s.Namespace.
func (a *Accounts) adopt(ctx context.Context, s *Session) error {
	if !slices.Contains(a.Config.Adopt, s.Provider) {
		return apierror.New(http.StatusUnauthorized, "this subject's tenant has no recorded owner; "+
			"the operator lists under adopt the providers that may take it over, and %s is none", s.Provider)
	}
	ctx, cancel := context.WithTimeout(ctx, activeTimeout)
	defer cancel()
	for {
		before := s.Namespace
		ns := before.DeepCopy()
		metav1.SetMetaDataAnnotation(&ns.ObjectMeta, ProviderAnnotation, s.Provider)
		maps.Copy(ns.Annotations, s.ownerAnnotations())
		err := a.Client.Patch(ctx, ns, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
		if err == nil {
			a.Log.Info("adopted namespace", "namespace", ns.Name, "provider", s.Provider)
			s.Namespace = ns
		}
		if !apierrors.IsConflict(err) {
			return err
		}
		err = lifecycle.Until(ctx, func() bool {
			s.Namespace = a.Namespaces.Get("", ns.Name)
			return s.Namespace != nil && s.Namespace.ResourceVersion != before.ResourceVersion
		})
		if err != nil || s.Namespace.Annotations[ProviderAnnotation] != "" {
			return err
		}
	}
}
