package scale

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/tenon-faas/tenon/internal/executor/worker"
)

// removalsPerIdle is how many workers of one language may be removed within one idle time.
const removalsPerIdle = 10

// step is the next thing to do to one Deployment.
type step struct {
	// replicas is what the Deployment should have.
	replicas int
	// drain is the worker to drain, if any.
	drain *worker.Info
}

// planner decides the steps of one language. Its memory only ever delays a removal, so a new leader can do without it.
//
// A ReplicaSet chooses the pod to remove by itself, and takes those that are not ready first. So a removal has two
// steps: one drains a worker, which turns unready, and a later one lowers the replicas.
type planner struct {
	bounds Bounds
	idle   time.Duration

	// neededAt[n] is when more than n workers were last needed, or when the planner first saw that many replicas.
	neededAt  []time.Time
	removedAt time.Time
}

// next returns the step that brings a Deployment closer to what its group needs.
func (p *planner) next(now time.Time, deployment *appsv1.Deployment, group worker.Group) step {
	replicas := replicasOf(deployment)
	needed := p.bounds.needed(group)
	p.remember(now, needed, replicas)
	pods := countPods(group)
	observed := deployment.Status.ObservedGeneration >= deployment.Generation
	settled := observed && deployment.Status.UpdatedReplicas >= deployment.Status.Replicas

	if pods.draining > 0 && !observed {
		return step{replicas: replicas} // to raise the replicas now could undo a removal that has not happened yet
	}
	if pods.drained > 0 && pods.starting == 0 && settled {
		// Any pod that fails goes too, since the ReplicaSet might prefer it. What is still needed is then made anew.
		return step{replicas: min(replicas, pods.ready)}
	}
	if wanted := min(needed+pods.draining, p.bounds.Max); wanted > replicas {
		return step{replicas: wanted}
	}
	if !settled || pods.draining > 0 || !p.mayRemove(now, needed, replicas) {
		return step{replicas: replicas}
	}
	p.removedAt = now
	if pods.ready < replicas {
		return step{replicas: replicas - 1}
	}
	return step{replicas: replicas, drain: emptiest(group)}
}

func (p *planner) remember(now time.Time, needed, replicas int) {
	size := max(needed, replicas)
	for len(p.neededAt) < size {
		p.neededAt = append(p.neededAt, now)
	}
	p.neededAt = p.neededAt[:size]
	for n := range needed {
		p.neededAt[n] = now
	}
}

// mayRemove reports whether the last of the replicas has been spare for the whole idle time.
func (p *planner) mayRemove(now time.Time, needed, replicas int) bool {
	return replicas > needed &&
		now.Sub(p.neededAt[replicas-1]) >= p.idle &&
		now.Sub(p.removedAt) >= p.idle/removalsPerIdle
}

func replicasOf(deployment *appsv1.Deployment) int {
	if deployment.Spec.Replicas == nil {
		return 1
	}
	return int(*deployment.Spec.Replicas)
}

// podCounts counts the pods that are not being deleted.
type podCounts struct {
	// ready counts those that Kubernetes takes for ready.
	ready    int
	starting int
	// drained counts those of draining that Kubernetes no longer takes for ready.
	draining, drained int
}

func countPods(group worker.Group) (pods podCounts) {
	for _, w := range group.Workers {
		if w.Deleting {
			continue
		}
		if w.PodReady {
			pods.ready++
		}
		// The fleet may use a worker a moment before its pod is ready.
		if w.State == worker.Starting || (w.State == worker.Ready && !w.PodReady) {
			pods.starting++
		}
		if w.State == worker.Draining {
			pods.draining++
			if !w.PodReady {
				pods.drained++
			}
		}
	}
	return pods
}

// emptiest returns the ready worker with the least load, and of several the newest. It returns nil if none is ready.
func emptiest(group worker.Group) *worker.Info {
	ready := slices.DeleteFunc(slices.Clone(group.Workers), func(w worker.Info) bool { return w.State != worker.Ready })
	if len(ready) == 0 {
		return nil
	}
	slices.Reverse(ready)
	return new(slices.MinFunc(ready, func(a, b worker.Info) int { return cmp.Compare(load(a), load(b)) }))
}
