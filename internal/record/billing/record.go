package billing

import (
	"crypto/rand"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/tenant"
)

// quotaSilence is the minimum time between two events for the same tenant, quota and limit.
const quotaSilence = time.Hour

// After phaseBurst phase events in quick succession, a tenant gets one event in each phasePeriod. So a tenant that
// keeps failing and recovering cannot fill the outbox, which also carries every tenant's usage.
const phaseBurst, phasePeriod = 20, 5 * time.Minute

// record is what has been published about the namespace with a given name. The zero value means nothing has.
type record struct {
	UID    types.UID             `json:"uid"`
	Plan   string                `json:"plan"`
	Phase  tenant.Phase          `json:"phase"`
	Quotas map[string]quotaEvent `json:"quotas,omitempty"`
	// PhasesUntil is the state of the rate limit on phase events. Each event moves it phasePeriod
	// further ahead of the clock.
	PhasesUntil time.Time `json:"phasesUntil,omitzero"`
	// Unsent holds new events. They are stored in one write with the change that they report, and then
	// moved to the outbox.
	Unsent []event `json:"unsent,omitempty"`
}

// quotaEvent describes the last event that was published for a quota.
type quotaEvent struct {
	Limit int64     `json:"limit"`
	At    time.Time `json:"at"`
	// Since is the quotaUse.since of that event. It is cleared when use falls below the limit again.
	Since string `json:"since,omitempty"`
}

// quotaUse is a quota's limit and current use.
type quotaUse struct {
	Quota string `json:"quota"`
	Limit int64  `json:"limit"`
	Used  int64  `json:"used"`
	full  bool
	// since is set for a quota that stays reached, such as a monthly cap: one event is published for
	// each value. It is blank for a single refusal.
	since string
}

// eventData is the data of an event about a tenant.
type eventData struct {
	Tenant   string            `json:"tenant"`
	UID      types.UID         `json:"tenant_uid"`
	Plan     string            `json:"plan"`
	Labels   map[string]string `json:"labels,omitempty"`
	Previous tenant.Phase      `json:"previous_phase,omitempty"`
	Message  string            `json:"message,omitempty"`
	*quotaUse
}

func (r *record) addEvent(kind string, data eventData, now time.Time) {
	data.UID, data.Plan = r.UID, r.Plan
	r.Unsent = append(r.Unsent, newEvent("tenant-"+rand.Text(), kind, data.Tenant, now, data))
}

// syncPhase updates r to the phase of ns, and adds the events for that change. ns is nil if the
// namespace is gone. It reports whether r has changed.
func (r *record) syncPhase(name string, ns *corev1.Namespace, now time.Time) (changed bool) {
	if r.UID != "" && (ns == nil || ns.UID != r.UID) {
		if r.Phase != tenant.Removed {
			r.addEvent("tenant.removed", eventData{
				Tenant:   name,
				Previous: r.Phase,
				Message:  "The namespace has been deleted.",
			}, now)
		}
		*r = record{Unsent: r.Unsent}
		changed = true
	}
	if ns == nil {
		return changed
	}
	phase := tenant.PhaseOf(ns)
	settled := slices.Contains([]tenant.Phase{tenant.Active, tenant.Failed, tenant.Suspended, tenant.Removed}, phase)
	if !settled || phase == r.Phase || phase == tenant.Removed && r.UID == "" {
		return changed
	}
	if r.phaseWait(now) > 0 {
		return changed
	}
	if r.PhasesUntil.Before(now) {
		r.PhasesUntil = now
	}
	r.PhasesUntil = r.PhasesUntil.Add(phasePeriod)
	data := eventData{
		Tenant:   name,
		Labels:   ns.Labels,
		Previous: r.Phase,
		Message:  conditionOf(ns, tenant.ConditionType).Message,
	}
	r.UID = ns.UID
	r.Plan = tenant.Of(ns).Plan
	r.Phase = phase
	r.addEvent("tenant."+string(phase), data, now)
	return true
}

// phaseWait returns how long it is until the rate limit allows another phase event.
func (r *record) phaseWait(now time.Time) time.Duration {
	return max(r.PhasesUntil.Add(-(phaseBurst-1)*phasePeriod).Sub(now), 0)
}

// syncQuotas adds an event for each quota that is newly reached, and reports whether r has changed.
func (r *record) syncQuotas(ns *corev1.Namespace, uses []quotaUse, now time.Time) bool {
	before, planBefore := r.Quotas, r.Plan
	r.Quotas = map[string]quotaEvent{}
	r.Plan = tenant.Of(ns).Plan
	maps.Copy(r.Quotas, before)
	for _, q := range uses {
		last, known := r.Quotas[q.Quota]
		same := known && last.Limit == q.Limit
		switch {
		case !q.full && !known, q.full && same && q.since != "" && last.Since == q.since:
			continue
		case !q.full:
			last.Since = ""
		case same && last.Since == "" && now.Sub(last.At) < quotaSilence:
			last.Since = q.since
		default:
			last = quotaEvent{Limit: q.Limit, At: now, Since: q.since}
			r.addEvent("quota.reached", eventData{Tenant: ns.Name, Labels: ns.Labels, quotaUse: &q}, now)
		}
		r.Quotas[q.Quota] = last
	}
	return r.Plan != planBefore || !maps.Equal(before, r.Quotas)
}

func conditionOf(ns *corev1.Namespace, kind corev1.NamespaceConditionType) corev1.NamespaceCondition {
	for _, c := range ns.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.NamespaceCondition{}
}
