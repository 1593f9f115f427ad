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

// quotaSilence is the least time between two events of one tenant, quota and limit.
const quotaSilence = time.Hour

// After phaseBurst events of its phase in quick succession, a tenant gets one in each phasePeriod.
// So one that keeps failing and recovering cannot fill the outbox, which has everyone's usage.
const phaseBurst, phasePeriod = 20, 5 * time.Minute

// record is what the receivers have been told of the namespace with one name. The zero value is nothing.
type record struct {
	UID    types.UID       `json:"uid"`
	Plan   string          `json:"plan"`
	Phase  tenant.Phase    `json:"phase"`
	Quotas map[string]told `json:"quotas,omitempty"`
	// PhasesUntil moves ahead of the clock by phasePeriod with each event of a phase.
	PhasesUntil time.Time `json:"phasesUntil,omitzero"`
	// Unsent are stored with the change that they tell of, and then moved to the outbox.
	Unsent []event `json:"unsent,omitempty"`
}

// told is the last event of a quota.
type told struct {
	Limit int64     `json:"limit"`
	At    time.Time `json:"at"`
	// Since is a reading's, and blank once there has been room again.
	Since string `json:"since,omitempty"`
}

// reading is a quota and its use.
type reading struct {
	Quota string `json:"quota"`
	Limit int64  `json:"limit"`
	Used  int64  `json:"used"`
	full  bool
	// since is set for a quota that stays reached, and is told of once for each value. It is blank for a single refusal.
	since string
}

// about is the data of an event of a tenant.
type about struct {
	Tenant   string            `json:"tenant"`
	UID      types.UID         `json:"tenant_uid"`
	Plan     string            `json:"plan"`
	Labels   map[string]string `json:"labels,omitempty"`
	Previous tenant.Phase      `json:"previous_phase,omitempty"`
	Message  string            `json:"message,omitempty"`
	*reading
}

func (r *record) tell(kind string, data about, now time.Time) {
	data.UID, data.Plan = r.UID, r.Plan
	r.Unsent = append(r.Unsent, newEvent("tenant-"+rand.Text(), kind, data.Tenant, now, data))
}

// follow brings r to the phase that is published on ns, which is nil if it is gone. It reports whether r has changed.
func (r *record) follow(name string, ns *corev1.Namespace, now time.Time) (changed bool) {
	if r.UID != "" && (ns == nil || ns.UID != r.UID) {
		if r.Phase != tenant.Removed {
			r.tell("tenant.removed", about{Tenant: name, Previous: r.Phase, Message: "The namespace has been deleted."}, now)
		}
		*r, changed = record{Unsent: r.Unsent}, true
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
	data := about{Tenant: name, Labels: ns.Labels, Previous: r.Phase, Message: conditionOf(ns, tenant.ConditionType).Message}
	r.UID, r.Plan, r.Phase = ns.UID, tenant.Of(ns).Plan, phase
	r.tell("tenant."+string(phase), data, now)
	return true
}

// phaseWait returns how long it is until another phase may be told of.
func (r *record) phaseWait(now time.Time) time.Duration {
	return max(r.PhasesUntil.Add(-(phaseBurst-1)*phasePeriod).Sub(now), 0)
}

// weigh tells of the quotas that are newly reached, and reports whether r has changed.
func (r *record) weigh(ns *corev1.Namespace, readings []reading, now time.Time) bool {
	before, planBefore := r.Quotas, r.Plan
	r.Quotas, r.Plan = map[string]told{}, tenant.Of(ns).Plan
	maps.Copy(r.Quotas, before)
	for _, q := range readings {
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
			last = told{Limit: q.Limit, At: now, Since: q.since}
			r.tell("quota.reached", about{Tenant: ns.Name, Labels: ns.Labels, reading: &q}, now)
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
