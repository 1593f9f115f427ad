package worker

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"log/slog"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
)

const (
	// unreachableTimeout is how long a worker that runs may be out of reach before its instances are given up.
	unreachableTimeout = 15 * time.Second
	// startupTimeout is how long a worker whose container does not run counts as being on its way.
	startupTimeout = 2 * time.Minute
	// successorTimeout is how long a draining worker keeps its instances while no other worker is ready.
	successorTimeout = 30 * time.Second
	// handOverBatch is how many instances of one worker are told to leave in each reconcilePeriod.
	handOverBatch = 5
)

// These are what a caller is told of a call that was lost with its worker.
const (
	workerEnded       = "the function's worker has ended"
	workerUnreachable = "the function's worker is out of reach"
)

// worker is one pod. Its container may restart, which ends all of its instances.
type worker struct {
	fleet *Fleet
	group *group
	name  string
	uid   types.UID
	log   *slog.Logger
	// life ends when the fleet drops the worker, or stops.
	life context.Context
	end  context.CancelFunc
	// redial is signalled when the pod has changed, so that a worker that has just started is reached at once.
	redial chan struct{}

	// Fleet.mu guards the rest.

	// pod is the last state that the watch reported. vanished is set once the watch no longer has it.
	pod      *corev1.Pod
	vanished bool
	// client is set from a hello until its connection ends. connected is closed for that time.
	client    *client
	connected chan struct{}
	// address and key are those of the last hello.
	address string
	key     ed25519.PublicKey
	status  wire.Status
	// silentSince is when the connection ended, or the container last started or stopped. lastErr is why the last try
	// to connect failed.
	silentSince time.Time
	lastErr     error
	// reachable ends when the worker is given up, and is replaced by its next hello.
	reachable context.Context
	giveUp    context.CancelFunc
	// unsurveyed is set while the worker may have instances of an earlier leader that it has not listed yet.
	unsurveyed bool
	// state is the one that was last logged.
	state State

	// instances holds those that are not known to be gone, by ID. held counts them by their tenant's UID.
	instances map[string]*instance
	held      map[types.UID]int
	// starting counts the instances that are not loaded yet.
	starting int
	// avoidedUntil keeps new instances away after the worker has refused one.
	avoidedUntil time.Time
	// barredUntil does the same for single tenants, such as one whose code the worker has had no room for.
	barredUntil map[types.UID]time.Time
	// drainingSince is when the worker was first seen to drain, and handedOverAt when a batch was last told to leave.
	drainingSince, handedOverAt time.Time
}

func newWorker(g *group, pod *corev1.Pod) *worker {
	w := &worker{
		fleet: g.fleet, group: g, name: pod.Name, uid: pod.UID, log: g.fleet.opts.Log.With("worker", pod.Name),
		redial: make(chan struct{}, 1), pod: pod, connected: make(chan struct{}), silentSince: time.Now(),
		state: Starting, instances: map[string]*instance{}, held: map[types.UID]int{},
		barredUntil: map[types.UID]time.Time{},
	}
	w.life, w.end = context.WithCancel(g.fleet.life)
	w.reachable, w.giveUp = context.WithCancel(w.life)
	return w
}

// observeLocked takes the worker's pod from the watch, or nil if the watch has none.
func (w *worker) observeLocked(pod *corev1.Pod) {
	w.vanished = pod == nil
	if pod == nil || pod == w.pod {
		return
	}
	before, after := containerOf(w.pod), containerOf(pod)
	if before.RestartCount != after.RestartCount || (before.State.Running == nil) != (after.State.Running == nil) {
		w.silentSince = time.Now()
	}
	w.pod = pod
	lifecycle.Notify(w.redial)
}

// reconcileLocked acts on the pod's status and on the time. While there is a connection, it goes by what the worker
// reports: the watch may lag, and a pod that was deleted by force may still serve.
func (w *worker) reconcileLocked(now time.Time) {
	switch {
	case w.vanished && len(w.instances) == 0, w.client == nil && (w.vanished || podFinished(w.pod)):
		w.dropLocked()
		return
	case w.client != nil:
	case containerDown(w.pod):
		w.endInstancesLocked()
	case now.Sub(w.silentSince) > unreachableTimeout:
		w.giveUpLocked(workerUnreachable)
	}
	maps.DeleteFunc(w.barredUntil, func(_ types.UID, until time.Time) bool { return now.After(until) })
	state, problem := w.stateLocked(now)
	if state != w.state {
		w.state = state
		w.logStateLocked(problem)
		lifecycle.Notify(w.fleet.changed)
	}
	if state == Draining {
		w.handOverLocked(now)
	} else {
		w.drainingSince = time.Time{}
	}
}

func (w *worker) logStateLocked(problem string) {
	if problem != "" {
		w.log.Warn("a worker takes no instances", "problem", problem)
		return
	}
	w.log.Info("a worker is "+string(w.state), "instances", len(w.instances))
}

// stateLocked also returns the problem of a worker that is Failing.
func (w *worker) stateLocked(now time.Time) (_ State, problem string) {
	silent := now.Sub(w.silentSince)
	switch {
	case w.vanished || w.pod.DeletionTimestamp != nil || w.status.Draining:
		return Draining, ""
	case w.client != nil && w.status.Problem == "":
		return Ready, ""
	case w.client != nil:
		return Failing, w.status.Problem
	case podProblem(w.pod) != "":
		return Failing, cut(podProblem(w.pod), maxSentence)
	case containerOf(w.pod).State.Running != nil && silent > unreachableTimeout:
		return Failing, cut(fmt.Sprintf("the controller cannot reach it: %v", w.lastErr), maxSentence)
	case silent > startupTimeout:
		return Failing, fmt.Sprintf("it has not started. To see why: kubectl events -n %s --for pod/%s",
			w.pod.Namespace, w.name)
	}
	return Starting, ""
}

func (w *worker) isLocked(state State, now time.Time) bool {
	current, _ := w.stateLocked(now)
	return current == state
}

func (w *worker) infoLocked(now time.Time) Info {
	state, problem := w.stateLocked(now)
	return Info{
		Name: w.name, UID: w.uid, Node: w.pod.Spec.NodeName, CreatedAt: w.pod.CreationTimestamp.Time,
		PodReady: podReady(w.pod), Deleting: w.vanished || w.pod.DeletionTimestamp != nil || w.status.Stopping,
		State: state, Problem: problem, Status: w.status, Instances: len(w.instances),
	}
}

// handOverLocked tells some more instances of a draining worker to leave, once they have somewhere to go. The pace
// leaves the other workers time for the starts that calls are waiting for.
func (w *worker) handOverLocked(now time.Time) {
	if w.drainingSince.IsZero() {
		w.drainingSince = now
	}
	mayWait := !w.vanished && now.Sub(w.drainingSince) < successorTimeout
	if (mayWait && !w.group.hasLocked(Ready, now)) || now.Sub(w.handedOverAt) < reconcilePeriod/2 {
		return
	}
	w.handedOverAt = now
	left := handOverBatch
	for _, i := range w.instances {
		if left > 0 && i.life.Err() == nil && !i.toldToLeave {
			i.leaveLocked()
			left--
		}
	}
}

// giveUpLocked has the executor replace the instances of a worker that does not answer. They are not gone yet, since
// routers may still reach them.
func (w *worker) giveUpLocked(public string) {
	if w.reachable.Err() != nil {
		return
	}
	if len(w.instances) > 0 {
		w.log.Warn("lost a worker", "instances", len(w.instances), "error", w.lastErr)
	}
	reason := &lease.Error{
		Reason: executor.ReasonWorkerLost, Public: public,
		Detail: "This is not the function's fault, and its next call gets a new instance.",
	}
	for _, i := range w.instances {
		i.failLocked(reason)
	}
	w.giveUp()
}

// endInstancesLocked is called when the process that had the worker's instances is known to have ended.
func (w *worker) endInstancesLocked() {
	w.giveUpLocked(workerEnded)
	for _, i := range w.instances {
		i.forgetLocked()
	}
	w.status = wire.Status{}
	w.unsurveyed = false
}

// dropLocked removes a worker whose pod has ended for good.
func (w *worker) dropLocked() {
	w.endInstancesLocked()
	w.end()
	delete(w.fleet.workers, w.uid)
	w.group.removeLocked(w)
	lifecycle.Notify(w.fleet.changed)
}
