package pod

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/executor/podmeta"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const parallelSurveys = 64

// Survey finds the pods that an earlier controller left, and asks each one's agent what it runs. The watch must have
// synced. A pod without Tenon's seal is never touched.
func (b *Backend) Survey(ctx context.Context) {
	var group errgroup.Group
	group.SetLimit(parallelSurveys)
	b.mu.Lock()
	b.surveyedAt = time.Now()
	for _, pod := range b.Pods.All() {
		if b.keys.sealed(pod) {
			b.unadopted[b.trackExistingLocked(pod)] = true
		}
	}
	found := slices.Collect(maps.Keys(b.unadopted))
	b.mu.Unlock()
	for _, i := range found {
		group.Go(func() error {
			i.restoreRecord(ctx)
			return nil
		})
	}
	_ = group.Wait()
}

// trackExistingLocked adds an instance for a pod that this controller did not create.
func (b *Backend) trackExistingLocked(pod *corev1.Pod) *instance {
	var tenant types.UID
	if namespace := b.Logs.Namespaces.Get("", pod.Namespace); namespace != nil {
		tenant = namespace.UID
	}
	i := b.trackLocked(client.ObjectKeyFromObject(pod), tenant)
	i.uid = pod.UID
	i.pod = pod
	i.createdAt = pod.CreationTimestamp.Time
	if pod.Status.PodIP != "" { // without an address it has never been loaded
		i.setClient(pod)
		b.assumeOrphanLocked(i, pod)
	}
	return i
}

// restoreRecord takes the record from the agent, if that still admits calls and its record is validly signed. It
// resumes the log also of an instance that is only finishing its calls.
func (i *instance) restoreRecord(ctx context.Context) {
	pod := i.status()
	if i.client.Identity == nil || pod.DeletionTimestamp != nil || exitReasonOf(pod, traits{}) != nil {
		return
	}
	reply, err := i.state(ctx)
	r, ok := i.backend.keys.verify(i.client.Endpoint.ID, reply.Record)
	if err != nil || !ok {
		return
	}
	i.backend.updateOrphan(i, r, reply.Closed)
	i.record.CallTimeout = r.CallTimeout
	if !reply.Closed {
		i.record = r
	}
	if r.Claimant != "" { // a standby pod is never adopted, but stays its tenant's while its calls finish
		i.assignTo(r.Claimant, r.ClaimantUID)
	}
	if r.Function != "" {
		i.startLog(r.Function, r.traits, true)
	}
}

// Find implements [executor.Finder].
func (b *Backend) Find(t tenant.Tenant) []executor.Found {
	b.mu.Lock()
	defer b.mu.Unlock()
	var found []executor.Found
	for _, i := range b.instances[t.Name] {
		if b.unadopted[i] && i.record.Template != "" {
			r := i.record
			found = append(found, executor.Found{
				Template: r.Template, Function: r.Function, Revision: r.Revision, Settings: r.Settings, Adopt: i.adopt,
			})
		}
	}
	return found
}

func (i *instance) adopt() executor.Remote {
	b := i.backend
	b.mu.Lock()
	delete(b.unadopted, i)
	b.dropOrphanLocked(i)
	b.adopted++
	b.mu.Unlock()
	if i.status().Labels[podmeta.RevisionLabel] != i.record.Revision {
		b.patches.Add(i)
	}
	go i.watchAgent()
	return i
}

// RetireOrphans retires the pods that nobody has adopted, and returns how many were adopted and how many were not. Call
// it once every tenant has been reconciled.
func (b *Backend) RetireOrphans() (adopted, orphans int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for i := range b.unadopted {
		go i.retireOrphan()
	}
	adopted, orphans = b.adopted, len(b.unadopted)
	clear(b.unadopted)
	return adopted, orphans
}

// drainAndStop lets an orphan's calls finish before it deletes the pod, since routers may still have been using it.
func (i *instance) drainAndStop() {
	if i.client.Identity != nil {
		limit := min(max(i.record.CallTimeout, defaultGrace*time.Second), maxGrace*time.Second)
		ctx, cancel := context.WithTimeout(context.Background(), limit)
		defer cancel()
		_ = i.Drain(ctx)
	}
	i.Terminate()
	i.Stop()
}

// podsOf returns Tenon's pods in a namespace, and the standby pods that are assigned to that tenant.
func (b *Backend) podsOf(namespace string) []*instance {
	b.mu.Lock()
	defer b.mu.Unlock()
	pods := slices.Collect(maps.Values(b.instances[namespace]))
	for _, i := range b.instances[b.Standbys.Namespace] {
		if i.assignedTo == namespace {
			pods = append(pods, i)
		}
	}
	return pods
}

// Replace deletes a tenant's pods that were made before a time, as an eviction does: each
// takes no new call, and its owner starts another. Survey must have returned.
func (b *Backend) Replace(ctx context.Context, namespace string, before time.Time) error {
	var errs []error
	for _, i := range b.podsOf(namespace) {
		uid, _, _ := i.deletion()
		if uid == "" || !i.createdAt.Before(before) || i.podEnded.Err() != nil {
			continue
		}
		// Stop shortens the grace period once the pod's calls are over.
		err := b.Client.Delete(ctx, i.object(), client.Preconditions{UID: &uid}, client.GracePeriodSeconds(maxGrace))
		if !apierrors.IsConflict(err) {
			errs = append(errs, client.IgnoreNotFound(err))
		}
	}
	return errors.Join(errs...)
}

// StopAll implements [executor.Finder].
func (b *Backend) StopAll(namespace string) {
	for _, i := range b.podsOf(namespace) {
		go i.Stop()
	}
}

// Vacate deletes all of Tenon's pods in a namespace, and the standby pods that are assigned to that tenant. It returns
// when they are gone.
func (b *Backend) Vacate(ctx context.Context, namespace string) error {
	b.StopAll(namespace)
	for _, i := range b.podsOf(namespace) {
		select {
		case <-i.gone:
		case <-ctx.Done():
			return fmt.Errorf("the pod %s is still there; if its node is lost, delete it with --force", i.key.Name)
		}
	}
	return nil
}
