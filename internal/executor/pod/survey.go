package pod

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/executor/podmeta"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const parallelSurveys = 64

// Survey asks the agent of each pod that an earlier controller left what it runs.
// The watch must have synced. A pod without Tenon's seal is never touched.
func (b *Backend) Survey(ctx context.Context) {
	var group errgroup.Group
	group.SetLimit(parallelSurveys)
	b.mu.Lock()
	b.surveyed = true
	for _, pod := range b.Pods.All() {
		if b.keys.sealed(pod) {
			b.found[b.trackExisting(pod)] = true
		}
	}
	found := slices.Collect(maps.Keys(b.found))
	b.mu.Unlock()
	for _, i := range found {
		group.Go(func() error {
			i.recall(ctx)
			return nil
		})
	}
	_ = group.Wait()
}

// trackExisting is called with the lock.
func (b *Backend) trackExisting(pod *corev1.Pod) *instance {
	var tenant types.UID
	if namespace := b.Logs.Namespaces.Get("", pod.Namespace); namespace != nil {
		tenant = namespace.UID
	}
	i := b.track(client.ObjectKeyFromObject(pod), tenant)
	i.uid, i.pod = pod.UID, pod
	if pod.Status.PodIP != "" {
		i.connect(pod)
	}
	return i
}

// recall sets the record, if the instance still takes calls and can show one. It takes up
// the log of one that is only finishing its calls, too.
func (i *instance) recall(ctx context.Context) {
	if pod := i.status(); i.client.Identity == nil || pod.DeletionTimestamp != nil || endingOf(pod, traits{}) != nil {
		return
	}
	reply, err := i.state(ctx)
	r, ok := i.backend.keys.verify(i.client.Endpoint.ID, reply.Record)
	if i.unheard = err != nil; i.unheard || !ok {
		return
	}
	if !reply.Closed {
		i.record = r
	}
	if r.Claimant != "" { // it is never adopted, but is still its tenant's while its calls finish
		i.belongTo(r.Claimant, r.ClaimantUID)
	}
	if r.Function != "" {
		i.keepLog(r.Function, r.traits, true)
	}
}

// Find implements [executor.Finder].
func (b *Backend) Find(t tenant.Tenant) []executor.Found {
	b.mu.Lock()
	defer b.mu.Unlock()
	var found []executor.Found
	for _, i := range b.instances[t.Name] {
		if b.found[i] && i.record.Template != "" {
			r := i.record
			found = append(found, executor.Found{Template: r.Template, Function: r.Function, Revision: r.Revision, Settings: r.Settings, Keep: i.adopt})
		}
	}
	return found
}

func (i *instance) adopt() executor.Shared {
	b := i.backend
	b.mu.Lock()
	delete(b.found, i)
	b.adopted++
	b.mu.Unlock()
	if i.status().Labels[podmeta.RevisionLabel] != i.record.Revision {
		b.patches.Add(i)
	}
	go i.follow()
	return i
}

// Settle cleans up what nobody has adopted, and returns both counts. It is for when every tenant has had its first turn.
// Routers may still know those pods, so closed returns only when the ones that may run a function take no more calls.
func (b *Backend) Settle() (adopted, orphans int, closed func()) {
	b.mu.Lock()
	adopted, left := b.adopted, slices.Collect(maps.Keys(b.found))
	clear(b.found)
	b.mu.Unlock()
	var closing sync.WaitGroup
	for _, i := range left {
		closing.Go(func() {
			if i.record.Function != "" || i.unheard {
				i.shut(lostPatience)
			}
			go i.dispose()
		})
	}
	return adopted, len(left), closing.Wait
}

// dispose lets an orphan's calls finish, since routers may still have known it.
func (i *instance) dispose() {
	if i.client.Identity != nil {
		ctx, cancel := context.WithTimeout(context.Background(), defaultGrace*time.Second)
		defer cancel()
		_ = i.Drain(ctx)
	}
	i.Stop()
}

// Vacate deletes what is left of Tenon's pods in a namespace, and the standby pods that it has claimed. It returns when they are gone.
func (b *Backend) Vacate(ctx context.Context, namespace string) error {
	b.mu.Lock()
	left := slices.Collect(maps.Values(b.instances[namespace]))
	for _, i := range b.instances[b.Standbys.Namespace] {
		if i.claimant == namespace {
			left = append(left, i)
		}
	}
	b.mu.Unlock()
	for _, i := range left {
		go i.Stop()
	}
	for _, i := range left {
		select {
		case <-i.gone:
		case <-ctx.Done():
			return fmt.Errorf("the pod %s is still there; if its node is lost, delete it with --force", i.key.Name)
		}
	}
	return nil
}
