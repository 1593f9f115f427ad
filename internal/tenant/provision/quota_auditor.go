package provision

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/base/work"
)

const (
	// maxCreateTime is how long a create may take from being charged to the quota to being stored.
	maxCreateTime = time.Second
	// auditGap is the least time between two audits of one tenant.
	auditGap     = 200 * time.Millisecond
	auditTimeout = 10 * time.Second
	auditWorkers = 8
)

// counter counts a tenant's objects. It is an objectCounter, except in tests.
type counter interface {
	cached(namespace string) amounts
	exact(ctx context.Context, namespace string, names []corev1.ResourceName) (amounts, error)
}

// quotaAuditor keeps the status of Tenon's ResourceQuotas correct.
//
// The API server enforces only what the status says. It charges a create to the status before it stores the object,
// and gives nothing back if storing fails. Kubernetes' own quota controller fills the status of a new quota when it
// gets to it, and recounts only after a delete or every few minutes.
//
// A charge for an object that cannot be seen belongs either to a create that has failed or to one that is about to be
// stored, and only its age tells which. So the auditor leaves the latest charges standing, and each of its writes
// names the version of the quota that it was computed from.
type quotaAuditor struct {
	client client.Client
	counts counter
	// serves reports whether a namespace is a tenant whose quota this process audits.
	serves func(namespace string) bool
	queue  *work.Queue[string]

	// mu guards states, which is by namespace, and what its values hold.
	mu     sync.Mutex
	states map[string]*quotaState
}

// quotaState is what the auditor knows of one ResourceQuota.
type quotaState struct {
	// quota is the latest version that the charges account for.
	quota *corev1.ResourceQuota
	// charges are those of the creates that may still be in flight.
	charges []charge
	// podsChanged is when the pods' use last changed. It is zero once an audit has confirmed that use.
	podsChanged time.Time
}

// charge is a rise in the use that a quota's status states.
type charge struct {
	at     time.Time
	name   corev1.ResourceName
	amount int64
}

func newQuotaAuditor(api client.Client, counts counter, serves func(string) bool, log *slog.Logger) *quotaAuditor {
	a := &quotaAuditor{client: api, counts: counts, serves: serves, states: map[string]*quotaState{}}
	a.queue = work.NewQueue(work.Options{Workers: auditWorkers, MaxBackoff: 5 * time.Second, Log: log}, a.audit)
	return a
}

// observe records the charges between two versions of a quota, and schedules an audit. It must be given every version,
// in order.
func (a *quotaAuditor) observe(before, after *corev1.ResourceQuota) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if after == nil {
		delete(a.states, before.Namespace)
		return
	}
	s, now := a.states[after.Namespace], time.Now()
	if s == nil {
		// Starting from no use, all that is used at first sight counts as possibly in flight.
		s = &quotaState{quota: &corev1.ResourceQuota{}}
		a.states[after.Namespace] = s
	}
	was := amountsOf(s.quota.Status.Used)
	s.quota = after
	s.expire(now)
	for name, is := range amountsOf(after.Status.Used) {
		if is > was[name] {
			s.charges = append(s.charges, charge{now, name, is - was[name]})
		}
		if is != was[name] && ofPods(name) {
			s.podsChanged = now
		}
	}
	a.scheduleAudit(after.Namespace)
}

// expire forgets the charges whose creates have ended, one way or the other.
func (s *quotaState) expire(now time.Time) {
	s.charges = slices.DeleteFunc(s.charges, func(c charge) bool { return now.Sub(c.at) >= maxCreateTime })
	if len(s.charges) == 0 {
		s.charges = nil
	}
}

func (a *quotaAuditor) scheduleAudit(namespace string) {
	if a.serves(namespace) {
		a.queue.AddAfter(namespace, auditGap)
	}
}

// recount schedules an audit, if the namespace has a quota.
func (a *quotaAuditor) recount(namespace string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.states[namespace] != nil {
		a.scheduleAudit(namespace)
	}
}

func (a *quotaAuditor) latest(namespace string) *corev1.ResourceQuota {
	a.mu.Lock()
	defer a.mu.Unlock()
	if s := a.states[namespace]; s != nil {
		return s.quota
	}
	return nil
}

// uncounted returns the resources whose use the quota's status does not state yet. The API server refuses all creates
// of those.
func uncounted(quota *corev1.ResourceQuota) (names []corev1.ResourceName) {
	for name := range quota.Spec.Hard {
		if _, stated := quota.Status.Used[name]; !stated {
			names = append(names, name)
		}
	}
	return names
}

// isEnforced reports whether the quota's status, which the API server goes by, has all the limits of its spec.
func isEnforced(quota *corev1.ResourceQuota) bool {
	return maps.Equal(amountsOf(quota.Spec.Hard), amountsOf(quota.Status.Hard)) && len(uncounted(quota)) == 0
}

// enforce returns once the API server enforces the limits in hard. To be quick it fills the status with the counts in
// the caches, which an audit then checks.
func (a *quotaAuditor) enforce(ctx context.Context, namespace string, hard amounts) error {
	defer a.recount(namespace)
	if len(hard) == 0 {
		return nil
	}
	if seen := a.latest(namespace); seen != nil && maps.Equal(amountsOf(seen.Spec.Hard), hard) && isEnforced(seen) {
		return nil
	}
	err := retryWrite(ctx, func() error {
		quota := &corev1.ResourceQuota{}
		key := client.ObjectKey{Namespace: namespace, Name: rbac.PlanLimits}
		if err := a.client.Get(ctx, key, quota); err != nil || isEnforced(quota) {
			return err
		}
		podResources := slices.DeleteFunc(uncounted(quota), func(n corev1.ResourceName) bool { return !ofPods(n) })
		used, err := a.counts.exact(ctx, namespace, podResources)
		if err != nil {
			return err
		}
		maps.Copy(used, a.counts.cached(namespace))
		maps.Copy(used, amountsOf(quota.Status.Used))
		return a.write(ctx, quota, used)
	})
	// If the quota is gone, or the plan has just changed, the registry adds the tenant again.
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("fill the status of the ResourceQuota %s: %w", rbac.PlanLimits, err)
	}
	return nil
}

// write puts the limits and used into the quota's status, unless they are there. It fails with a conflict unless quota
// is the latest version.
func (a *quotaAuditor) write(ctx context.Context, quota *corev1.ResourceQuota, used amounts) error {
	hard := amountsOf(quota.Spec.Hard)
	maps.DeleteFunc(used, func(name corev1.ResourceName, _ int64) bool { return hard[name] == 0 })
	if isEnforced(quota) && maps.Equal(used, amountsOf(quota.Status.Used)) {
		return nil
	}
	next := quota.DeepCopy()
	next.Status = corev1.ResourceQuotaStatus{Hard: next.Spec.Hard, Used: used.list()}
	return a.client.Status().Update(ctx, next)
}

// quotaSnapshot is a copy of a quotaState, for use without the lock.
type quotaSnapshot struct {
	quota *corev1.ResourceQuota
	// inFlight sums the charges whose creates may still be in flight.
	inFlight amounts
	// podsChanged is as in quotaState, but zero while the create of a pod is in flight.
	podsChanged time.Time
}

func (a *quotaAuditor) snapshot(namespace string) (p quotaSnapshot, ok bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	s := a.states[namespace]
	if s == nil {
		return p, false
	}
	s.expire(time.Now())
	p = quotaSnapshot{quota: s.quota, inFlight: amounts{}, podsChanged: s.podsChanged}
	for _, c := range s.charges {
		p.inFlight[c.name] += c.amount
		if ofPods(c.name) {
			p.podsChanged = time.Time{}
		}
	}
	return p, true
}

// correct returns the use as the status should state it: no less than what was counted, and no more than that plus
// what is in flight.
func (p quotaSnapshot) correct(counted amounts) amounts {
	used := amountsOf(p.quota.Status.Used)
	for name, n := range counted {
		used[name] = min(max(used[name], n), n+p.inFlight[name])
	}
	return used
}

// toVerify returns the resources that must be counted at the API server: those that the status lacks, those on which
// it disagrees with the caches, and after a change those of pods, since no cache has all of a tenant's pods.
func (p quotaSnapshot) toVerify(cached amounts) []corev1.ResourceName {
	names := uncounted(p.quota)
	stated, likely := amountsOf(p.quota.Status.Used), p.correct(cached)
	for name := range p.quota.Spec.Hard {
		if likely[name] != stated[name] || ofPods(name) && !p.podsChanged.IsZero() {
			names = append(names, name)
		}
	}
	return names
}

// audit corrects one quota's status. It costs no request while the caches agree with the status and no pod has come or
// gone.
func (a *quotaAuditor) audit(ctx context.Context, namespace string) error {
	p, ok := a.snapshot(namespace) // before the count, so that a create is in flight or counted, or both
	if !ok || !a.serves(namespace) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, auditTimeout)
	defer cancel()
	counted, err := a.counts.exact(ctx, namespace, p.toVerify(a.counts.cached(namespace)))
	if err == nil {
		err = a.write(ctx, p.quota, p.correct(counted))
	}
	if err != nil {
		return client.IgnoreNotFound(err)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if s := a.states[namespace]; s != nil && s.podsChanged.Equal(p.podsChanged) {
		s.podsChanged = time.Time{}
	}
	if len(p.inFlight) > 0 {
		a.scheduleAudit(namespace)
	}
	return nil
}
