package pod

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/instance/agent/link"
)

const (
	// askTimeout bounds a request that the agent answers at once.
	askTimeout = 5 * time.Second
	// statusTimeout is how long the kubelet may take to report why a container ended.
	statusTimeout = 10 * time.Second
	// unreachableTimeout is how long an agent may be unreachable before its instance is given up.
	unreachableTimeout = 15 * time.Second
	// stopTimeout is how long Stop waits for a deleted pod to be gone.
	stopTimeout = 20 * time.Second
	// These are the grace periods of a pod's deletion, in seconds. killGrace is for a pod that is killed, and is the
	// least that a kubelet gives. The others are for a function and a container function whose calls are over.
	killGrace      = 2
	functionGrace  = int64((link.BackgroundGrace + link.StopGrace) / time.Second)
	containerGrace = int64(link.BackgroundGrace/time.Second) + 10
)

// instance implements [executor.Remote].
type instance struct {
	backend *Backend
	key     types.NamespacedName
	// tenant is the UID of the tenant's namespace. For a standby pod it is set when the pod is assigned.
	tenant types.UID
	// assignedTo names the tenant that a standby pod has been assigned to. Backend.mu guards it.
	assignedTo string
	// orphanOf is the instance's key in Backend.orphans. Backend.mu guards it.
	orphanOf string
	// log is set once the instance has a function.
	log atomic.Pointer[podLog]
	// client is set once the pod has an address. record is set at the start, and the load adds its labels.
	client link.Client
	record record

	// life ends when the instance takes no more calls. exitReason is set before that.
	life       context.Context
	end        context.CancelFunc
	exitReason *lease.Error
	// podEnded ends when the pod's status shows that it has ended or is being deleted, or when the backend stops.
	podEnded    context.Context
	setPodEnded context.CancelFunc
	// changed is signalled at each event of the watch. gone is closed when the pod no longer exists.
	changed, gone chan struct{}
	// checking is set while a Check runs.
	checking atomic.Bool
	// terminated is set if the pod's deletion should leave the function a grace period.
	terminated atomic.Bool
	// createdAt is when the pod was made.
	createdAt time.Time

	// mu guards the fields below, and the write of exitReason.
	mu  sync.Mutex
	uid types.UID
	// pod is the last state that the watch reported.
	pod *corev1.Pod
	// vanished is set once the watch no longer has the pod, and deleting once Stop has asked for its deletion.
	vanished, deleting bool
}

func newInstance(b *Backend, key types.NamespacedName) *instance {
	i := &instance{
		backend: b, key: key, createdAt: time.Now(), changed: make(chan struct{}, 1), gone: make(chan struct{}),
	}
	i.life, i.end = context.WithCancel(context.Background())
	i.podEnded, i.setPodEnded = context.WithCancel(b.life)
	return i
}

// Namespace implements [work.Namespaced].
func (i *instance) Namespace() string { return i.key.Namespace }

func (i *instance) object() *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: i.key.Namespace, Name: i.key.Name}}
}

// setUID records the UID of the pod that was created, and drops the state of any earlier pod of the same name.
func (i *instance) setUID(uid types.UID) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.uid = uid
	if i.pod != nil && i.pod.UID != uid {
		i.pod = nil
	}
}

// observe takes the pod that the watch has under the instance's name, or nil if it has none.
func (i *instance) observe(pod *corev1.Pod) {
	i.mu.Lock()
	vanished := pod == nil || (i.uid != "" && pod.UID != i.uid)
	if vanished {
		i.vanished = true
	} else {
		i.pod = pod
	}
	deleted := i.deleting && i.pod != nil && i.pod.DeletionTimestamp != nil
	i.mu.Unlock()
	switch {
	case vanished && deleted:
		i.backend.forget(i)
	case vanished: // the pod may only have lost its label, and with that its network rules
		go i.Stop()
	}
	if vanished || pod.DeletionTimestamp != nil || exitReasonOf(pod, traits{}) != nil {
		i.setPodEnded()
	}
	lifecycle.Notify(i.changed)
}

func (i *instance) status() *corev1.Pod {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.pod
}

// finish ends the instance's life. Only the first call's reason counts.
func (i *instance) finish(reason *lease.Error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.life.Err() == nil {
		i.exitReason = reason
		i.end()
	}
}

// ask makes one request to the agent, and gives up when the pod's status shows that the pod has ended.
func (i *instance) ask(
	ctx context.Context, request link.Request, content io.Reader, result io.Writer,
) (link.Reply, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(i.podEnded, cancel)()
	return i.client.Send(ctx, request, content, result)
}

// watchAgent ends the instance when its agent takes no more calls, stays unreachable, or its pod ends.
func (i *instance) watchAgent() {
	var lostAt time.Time
	for i.podEnded.Err() == nil {
		began := time.Now()
		reply, err := i.ask(i.life, link.Request{Verb: link.Follow}, nil, nil)
		if err == nil || i.life.Err() != nil {
			i.finish(i.exitReasonFromReply(reply))
			return
		}
		if lostAt.IsZero() || time.Since(began) > unreachableTimeout {
			lostAt = time.Now()
		} else if time.Since(lostAt) > unreachableTimeout {
			i.finish(unreachable(err))
			return
		}
		lifecycle.Sleep(i.podEnded, 250*time.Millisecond)
	}
	if i.backend.life.Err() == nil {
		i.finish(i.exitReasonFromStatus())
	}
}

// exitReasonFromReply returns why the runtime ended by itself, or nil if it has not. If the agent does not know why, it
// waits for the pod's status.
func (i *instance) exitReasonFromReply(reply link.Reply) *lease.Error {
	switch {
	case reply.Ending != nil:
		return exitReasonFromReport(reply.Ending, i.record.traits)
	case !reply.Lost:
		return nil
	}
	lifecycle.Sleep(i.podEnded, statusTimeout)
	if i.podEnded.Err() != nil {
		return i.exitReasonFromStatus()
	}
	return &lease.Error{Reason: "InstanceEnded", Public: "the function stopped taking calls"}
}

// exitReasonFromStatus returns why the pod has ended. It is nil for a pod that still runs, or that someone has deleted.
func (i *instance) exitReasonFromStatus() *lease.Error {
	if pod := i.status(); pod != nil && pod.DeletionTimestamp == nil {
		return exitReasonOf(pod, i.record.traits)
	}
	return nil
}

// failure returns the most telling error for a request that failed or was refused. while names the phase, and is
// appended to the public message.
func (i *instance) failure(ctx context.Context, reply link.Reply, err error, while string) error {
	if reply.Refused {
		return &lease.Error{Reason: "LoadFailed", Detail: reply.Error}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if reply.Ending == nil {
		lifecycle.Sleep(i.podEnded, statusTimeout)
	}
	reason := i.exitReasonFromStatus()
	if reply.Ending != nil {
		reason = exitReasonFromReport(reply.Ending, i.record.traits)
	}
	if reason != nil && reason.Public == notStarted {
		while = ""
	}
	switch {
	case reason != nil:
		return &lease.Error{Reason: "LoadFailed", Public: reason.Public + while, Detail: reason.Detail}
	case i.podEnded.Err() != nil:
		return executor.ErrInterrupted
	case err != nil:
		return fmt.Errorf("reach the function's pod: %w", err)
	}
	return errors.New(reply.Error)
}

func (i *instance) Endpoint() link.Endpoint { return i.client.Endpoint }

func (i *instance) Specializes() bool { return i.record.Version > 0 }

func (i *instance) Done() <-chan struct{} { return i.life.Done() }

func (i *instance) ExitReason() *lease.Error { return i.exitReason }

// Close stops the agent from admitting calls. If the agent answers, watchAgent ends the instance, since it learns of a
// crash that came first.
func (i *instance) Close() bool {
	if closed, _ := i.CloseIfIdle(0); closed {
		return true
	}
	i.finish(i.exitReasonFromStatus()) // this makes the executor delete the pod
	return i.closeAgent()
}

// closeAgent asks the agent to take no more calls, until it has agreed or its pod has ended. It reports
// false if the backend stops first.
//
// It is not enough that the agent is silent or that the deletion has begun, since a router may still reach the pod.
func (i *instance) closeAgent() bool {
	life := i.backend.life
	for wait := redialPeriod; !i.hasEnded(); wait = min(2*wait, time.Second) {
		if life.Err() != nil {
			return false
		}
		// Each attempt has a new connection, since TCP backs off ever longer once its first packets are lost.
		try, cancel := context.WithTimeout(life, askTimeout/2)
		reply, err := i.client.Ask(try, link.Request{Verb: link.Close})
		cancel()
		if err == nil && reply.Closed {
			break
		}
		lifecycle.Sleep(life, wait)
	}
	return true
}

// hasEnded reports whether the pod is gone, or its node says that a container of it has ended.
func (i *instance) hasEnded() bool {
	select {
	case <-i.gone:
		return true
	default:
		pod := i.status()
		return pod != nil && exitReasonOf(pod, traits{}) != nil
	}
}

func (i *instance) CloseIfIdle(idle time.Duration) (closed bool, unused time.Duration) {
	ctx, cancel := context.WithTimeout(i.backend.life, askTimeout)
	defer cancel()
	reply, _ := i.client.Ask(ctx, link.Request{Verb: link.Close, Idle: idle}) // watchAgent handles an unreachable agent
	return reply.Closed, min(max(reply.Unused, 0), idle)
}

func (i *instance) Check() {
	if i.checking.Swap(true) {
		return
	}
	go func() {
		defer i.checking.Store(false)
		if _, err := i.state(i.life); err != nil && i.backend.life.Err() == nil && i.podEnded.Err() == nil {
			i.finish(unreachable(err))
		}
	}()
}

func unreachable(err error) *lease.Error {
	return &lease.Error{Reason: "InstanceEnded", Public: "the function's pod is out of reach", Detail: err.Error()}
}

// state asks the agent for its state, and retries for up to askTimeout.
func (i *instance) state(ctx context.Context) (link.Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	return i.askUntilAnswered(ctx, link.Request{Verb: link.State})
}

// askUntilAnswered repeats a request until the agent answers or ctx ends.
func (i *instance) askUntilAnswered(ctx context.Context, request link.Request) (link.Reply, error) {
	for wait := redialPeriod; ; wait = min(2*wait, maxRedialPeriod) {
		reply, err := i.client.Ask(ctx, request)
		if err == nil || ctx.Err() != nil {
			return reply, err
		}
		lifecycle.Sleep(ctx, wait)
	}
}

func (i *instance) Drain(ctx context.Context) *lease.Error {
	if i.backend.life.Err() != nil {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(i.backend.life, cancel)()
	reply, _ := i.client.Ask(ctx, link.Request{Verb: link.Drain})
	reason := i.exitReasonFromReply(reply)
	if reason != nil {
		i.log.Load().failed(reason)
	}
	return reason
}

func (i *instance) Terminate() { i.terminated.Store(true) }

func (i *instance) Stop() {
	i.finish(nil)
	if l := i.log.Load(); l != nil {
		if i.exitReason != nil {
			l.failed(i.exitReason)
		}
		if _, _, vanished := i.deletion(); vanished {
			l.allowDelete() // the pod may be outside its network rules, so it must be deleted at once
		}
		l.prepareDelete()
	}
	i.mu.Lock()
	i.deleting = true
	i.mu.Unlock()
	i.abortIfTerminating()
	i.backend.deletes.Add(i)
	select {
	case <-i.gone:
	case <-i.backend.life.Done():
	case <-time.After(stopTimeout):
	}
}

// abortIfTerminating ends the calls of a pod that someone else has begun to delete, as with its namespace. Its kubelet
// is then waiting for them in the preStop hook, for minutes, and a shorter grace period does not end that wait.
func (i *instance) abortIfTerminating() {
	pod := i.status()
	if pod == nil || pod.DeletionTimestamp == nil || i.client.Identity == nil || i.hasEnded() {
		return
	}
	ctx, cancel := context.WithTimeout(i.backend.life, askTimeout/2)
	defer cancel()
	_, _ = i.client.Ask(ctx, link.Request{Verb: link.Abort}) // without an answer, the pod ends with its grace period
}

// deletion returns the UID and the grace period with which to delete the pod, and whether the watch has lost it.
func (i *instance) deletion() (uid types.UID, grace int64, vanished bool) {
	i.mu.Lock()
	defer i.mu.Unlock()
	switch {
	case i.vanished || !i.terminated.Load():
		grace = killGrace
	case i.pod != nil && i.pod.Labels["executorType"] == fissionv1.ExecutorContainer:
		grace = containerGrace
	default:
		grace = functionGrace
	}
	return i.uid, grace, i.vanished
}
