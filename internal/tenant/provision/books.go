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
	// inFlight is how long a create may take from being charged to being stored.
	inFlight = time.Second
	// auditGap is the least time between two audits of one tenant.
	auditGap     = 200 * time.Millisecond
	auditTimeout = 10 * time.Second
	auditors     = 8
)

// counter says what a tenant has.
type counter interface {
	cached(namespace string) amounts
	exact(ctx context.Context, namespace string, names []corev1.ResourceName) (amounts, error)
}

// books keeps the status of Tenon's ResourceQuotas true.
//
// The API server enforces only the status. It charges a create there before it stores the
// object, and gives nothing back if that fails. Kubernetes' own controller fills the status
// when it gets to it, and recounts only after a delete or every few minutes.
//
// A charge for an object that cannot be seen is either of a create that has failed or of one that
// is about to be stored, and only its age tells which. So the latest charges are left standing,
// and each write names the version that it was worked out from.
type books struct {
	client client.Client
	counts counter
	// serves reports whether a namespace is a tenant whose books this process keeps.
	serves func(namespace string) bool
	queue  *work.Queue[string]

	mu     sync.Mutex
	sheets map[string]*sheet
}

// sheet is what is known of one quota.
type sheet struct {
	// quota is the latest version that the charges account for.
	quota   *corev1.ResourceQuota
	charges []charge
	// podsMoved is when the use of pods last changed, until an audit has confirmed it.
	podsMoved time.Time
}

// charge is a rise in the use.
type charge struct {
	at     time.Time
	name   corev1.ResourceName
	amount int64
}

func newBooks(api client.Client, serves func(namespace string) bool, log *slog.Logger) *books {
	b := &books{client: api, serves: serves, sheets: map[string]*sheet{}}
	b.queue = work.NewQueue(work.Options{Workers: auditors, MaxBackoff: 5 * time.Second, Log: log}, b.audit)
	return b
}

// observe must be given each version of each quota, in order.
func (b *books) observe(before, after *corev1.ResourceQuota) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if after == nil {
		delete(b.sheets, before.Namespace)
		return
	}
	s, now := b.sheets[after.Namespace], time.Now()
	if s == nil {
		s = &sheet{quota: &corev1.ResourceQuota{}} // so all that is used at first sight may be in flight
		b.sheets[after.Namespace] = s
	}
	was := amountsOf(s.quota.Status.Used)
	s.quota = after
	s.expire(now)
	for name, is := range amountsOf(after.Status.Used) {
		if is > was[name] {
			s.charges = append(s.charges, charge{now, name, is - was[name]})
		}
		if is != was[name] && ofPods(name) {
			s.podsMoved = now
		}
	}
	b.doubt(after.Namespace)
}

// expire forgets the charges whose creates have ended, one way or the other.
func (s *sheet) expire(now time.Time) {
	if s.charges = slices.DeleteFunc(s.charges, func(c charge) bool { return now.Sub(c.at) >= inFlight }); len(s.charges) == 0 {
		s.charges = nil
	}
}

func (b *books) doubt(namespace string) {
	if b.serves(namespace) {
		b.queue.AddAfter(namespace, auditGap)
	}
}

// recount asks for an audit, if the namespace has a quota.
func (b *books) recount(namespace string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.sheets[namespace] != nil {
		b.doubt(namespace)
	}
}

func (b *books) latest(namespace string) *corev1.ResourceQuota {
	b.mu.Lock()
	defer b.mu.Unlock()
	if s := b.sheets[namespace]; s != nil {
		return s.quota
	}
	return nil
}

// unstated returns the names whose use the quota does not state. The API server refuses all creates of those.
func unstated(quota *corev1.ResourceQuota) (names []corev1.ResourceName) {
	for name := range quota.Spec.Hard {
		if _, stated := quota.Status.Used[name]; !stated {
			names = append(names, name)
		}
	}
	return names
}

func binds(quota *corev1.ResourceQuota) bool {
	return maps.Equal(amountsOf(quota.Spec.Hard), amountsOf(quota.Status.Hard)) && len(unstated(quota)) == 0
}

// open returns once the API server enforces hard. It goes by the watches' counts, which an audit then checks.
func (b *books) open(ctx context.Context, namespace string, hard amounts) error {
	defer b.recount(namespace)
	if quota := b.latest(namespace); len(hard) == 0 || quota != nil && maps.Equal(amountsOf(quota.Spec.Hard), hard) && binds(quota) {
		return nil
	}
	err := persist(ctx, func() error {
		quota := &corev1.ResourceQuota{}
		if err := b.client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: rbac.PlanLimits}, quota); err != nil || binds(quota) {
			return err
		}
		used, err := b.counts.exact(ctx, namespace, slices.DeleteFunc(unstated(quota), func(name corev1.ResourceName) bool { return !ofPods(name) }))
		if err != nil {
			return err
		}
		maps.Copy(used, b.counts.cached(namespace))
		maps.Copy(used, amountsOf(quota.Status.Used))
		return b.write(ctx, quota, used)
	})
	if client.IgnoreNotFound(err) != nil { // if it is gone, or the plan has just changed, the tenant gets another turn
		return fmt.Errorf("fill the status of the ResourceQuota %s: %w", rbac.PlanLimits, err)
	}
	return nil
}

// write fails with a conflict unless quota is the latest version.
func (b *books) write(ctx context.Context, quota *corev1.ResourceQuota, used amounts) error {
	hard := amountsOf(quota.Spec.Hard)
	maps.DeleteFunc(used, func(name corev1.ResourceName, _ int64) bool { return hard[name] == 0 })
	if binds(quota) && maps.Equal(used, amountsOf(quota.Status.Used)) {
		return nil
	}
	next := quota.DeepCopy()
	next.Status = corev1.ResourceQuotaStatus{Hard: next.Spec.Hard, Used: used.list()}
	return b.client.Status().Update(ctx, next)
}

// position is a sheet at one moment.
type position struct {
	quota *corev1.ResourceQuota
	// flying sums the charges that may still be in flight.
	flying amounts
	// podsMoved is the sheet's, once no pod is in flight.
	podsMoved time.Time
}

func (b *books) position(namespace string) (p position, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := b.sheets[namespace]
	if s == nil {
		return p, false
	}
	s.expire(time.Now())
	p = position{quota: s.quota, flying: amounts{}, podsMoved: s.podsMoved}
	for _, c := range s.charges {
		if p.flying[c.name] += c.amount; ofPods(c.name) {
			p.podsMoved = time.Time{}
		}
	}
	return p, true
}

// correct returns the use as it should be stated: no less than what is there, and no more than that and what is in flight.
func (p position) correct(counted amounts) amounts {
	used := amountsOf(p.quota.Status.Used)
	for name, n := range counted {
		used[name] = min(max(used[name], n), n+p.flying[name])
	}
	return used
}

// doubtful returns the names that the API server must be asked about. No watch has all pods.
func (p position) doubtful(cached amounts) []corev1.ResourceName {
	names, stated, likely := unstated(p.quota), amountsOf(p.quota.Status.Used), p.correct(cached)
	for name := range p.quota.Spec.Hard {
		if likely[name] != stated[name] || ofPods(name) && !p.podsMoved.IsZero() {
			names = append(names, name)
		}
	}
	return names
}

// audit corrects one quota's status. It costs no request while the watches agree with that and no pod has come or gone.
func (b *books) audit(ctx context.Context, namespace string) error {
	p, ok := b.position(namespace) // before the count, so that a create is in flight or counted, or both
	if !ok || !b.serves(namespace) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, auditTimeout)
	defer cancel()
	counted, err := b.counts.exact(ctx, namespace, p.doubtful(b.counts.cached(namespace)))
	if err == nil {
		err = b.write(ctx, p.quota, p.correct(counted))
	}
	if err != nil {
		return client.IgnoreNotFound(err)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if s := b.sheets[namespace]; s != nil && s.podsMoved.Equal(p.podsMoved) {
		s.podsMoved = time.Time{}
	}
	if len(p.flying) > 0 {
		b.doubt(namespace)
	}
	return nil
}
