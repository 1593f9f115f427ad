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
	// function is blank if it may run any of its tenant's.
	function types.UID
	// until is set for a pod of anyTenant, so that a lost node does not hold up every tenant for good.
	until time.Time
}

// suspectLocked counts a pod as an orphan, going by its labels until its agent has spoken. A
// tenant can edit those only in its own namespace, where they decide nothing for anyone else.
func (b *Backend) suspectLocked(i *instance, pod *corev1.Pod) {
	tenant, o := pod.Namespace, orphan{function: types.UID(pod.Labels["functionUid"])}
	if tenant == b.Standbys.Namespace {
		tenant = pod.Labels["functionNamespace"]
	}
	if tenant == anyTenant {
		o.until = time.Now().Add(askTimeout + lostPatience)
	}
	b.addOrphanLocked(i, tenant, o)
}

// identify replaces that guess with the agent's record.
func (b *Backend) identify(i *instance, r record, closed bool) {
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
	b.orphans[tenant][i], i.orphanOf = o, tenant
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

// retireOrphan closes and deletes a pod that nobody has adopted. One that does not answer is
// deleted after lostPatience, and stays an orphan until it has answered or ended.
func (i *instance) retireOrphan() {
	b := i.backend
	waiting, endWait := context.WithTimeout(b.life, lostPatience)
	defer endWait()
	context.AfterFunc(waiting, i.dispose)
	if i.client.Identity != nil && i.shut() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.dropOrphanLocked(i)
	}
}
