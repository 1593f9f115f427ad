package pod

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
)

// anyTenant is the key in Backend.orphans of the standby pods whose tenant is not known.
const anyTenant = ""

// orphan is what is known of a pod that an earlier leader made, and that routers may still send calls to.
type orphan struct {
	// function is empty if the pod may run any function of its tenant.
	function types.UID
	// until is set for a pod of anyTenant, so that a lost node does not hold up every tenant for good.
	until time.Time
}

// assumeOrphanLocked counts a pod as an orphan, and goes by its labels until its agent has answered. A tenant can edit
// those labels only in its own namespace, where they decide nothing for anyone else.
func (b *Backend) assumeOrphanLocked(i *instance, pod *corev1.Pod) {
	tenant := pod.Namespace
	o := orphan{function: types.UID(pod.Labels["functionUid"])}
	if tenant == b.Standbys.Namespace {
		tenant = pod.Labels["functionNamespace"]
	}
	if tenant == anyTenant {
		o.until = time.Now().Add(askTimeout + unreachableTimeout)
	}
	b.addOrphanLocked(i, tenant, o)
}

// updateOrphan replaces what assumeOrphanLocked took from the labels with the agent's record.
func (b *Backend) updateOrphan(i *instance, r record, closed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.dropOrphanLocked(i)
	if r.Function != "" && !closed && !i.hasEnded() {
		b.addOrphanLocked(i, cmp.Or(r.Claimant, i.key.Namespace), orphan{function: r.Function})
	}
}

func (b *Backend) addOrphanLocked(i *instance, tenant string, o orphan) {
	if b.orphans[tenant] == nil {
		b.orphans[tenant] = map[*instance]orphan{}
	}
	b.orphans[tenant][i] = o
	i.orphanOf = tenant
}

func (b *Backend) dropOrphanLocked(i *instance) {
	delete(b.orphans[i.orphanOf], i)
	if len(b.orphans[i.orphanOf]) == 0 {
		delete(b.orphans, i.orphanOf)
	}
}

// OrphanMayServe implements [executor.Finder].
func (b *Backend) OrphanMayServe(fn *fissionv1.Function) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	isNew := fn.CreationTimestamp.After(b.surveyedAt) // no earlier leader has known it
	for _, tenant := range []string{fn.Namespace, anyTenant} {
		for _, o := range b.orphans[tenant] {
			expired := !o.until.IsZero() && time.Now().After(o.until)
			if !expired && (o.function == fn.UID || o.function == "" && !isNew) {
				return true
			}
		}
	}
	return false
}

// retireOrphan closes and deletes a pod that nobody has adopted. A pod whose agent does not answer is deleted after
// unreachableTimeout, and counts as an orphan until the agent has answered or the pod has ended.
func (i *instance) retireOrphan() {
	b := i.backend
	waiting, endWait := context.WithTimeout(b.life, unreachableTimeout)
	defer endWait()
	context.AfterFunc(waiting, i.drainAndStop)
	if i.client.Identity != nil && i.closeAgent() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.dropOrphanLocked(i)
	}
}
