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
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/instance/agent/link"
)

const (
	// askTimeout bounds a request that the agent answers at once.
	askTimeout = 5 * time.Second
	// statusPatience is how long the kubelet may take to tell why a container ended.
	statusPatience = 10 * time.Second
	// lostPatience is how long an agent may be out of reach.
	lostPatience = 15 * time.Second
	// stopPatience is how long a deleted pod is waited for.
	stopPatience = 20 * time.Second
	// The seconds from a pod's deletion to its end, once its calls are over: for one that is
	// killed, which is the least that a kubelet gives; for a function; and for a container function.
	killGrace      = 2
	functionGrace  = int64((link.Linger + link.StopGrace) / time.Second)
	containerGrace = int64(link.Linger/time.Second) + 10
)

// instance implements [executor.Shared].
type instance struct {
	backend *Backend
	key     types.NamespacedName
	// tenant is the UID of its namespace, or of its claimant's.
	tenant types.UID
	// claimant is the tenant that a standby pod has been assigned to, under the backend's lock.
	claimant string
	// orphanOf is its key in the backend's orphans, under the backend's lock.
	orphanOf string
	// log is set once it has a function.
	log atomic.Pointer[podLog]
	// client is set by enrolment, and record by that and by the load.
	client link.Client
	record record

	// life ends when it takes no more calls; ending is set before.
	life   context.Context
	end    context.CancelFunc
	ending *lease.Error
	// over ends when its status shows that it has ended, or is being deleted.
	over    context.Context
	setOver context.CancelFunc
	// changed is rung by the watch, and gone is closed when the pod is.
	changed, gone chan struct{}
	checking      atomic.Bool
	// terminated is set if its deletion should leave it a grace period.
	terminated atomic.Bool
	// began is when the pod was made.
	began time.Time

	mu  sync.Mutex
	uid types.UID
	// pod is the last that the watch showed, and vanished is set once it shows none.
	pod                *corev1.Pod
	vanished, deleting bool
}

func newInstance(b *Backend, key types.NamespacedName) *instance {
	i := &instance{backend: b, key: key, began: time.Now(), changed: make(chan struct{}, 1), gone: make(chan struct{})}
	i.life, i.end = context.WithCancel(context.Background())
	i.over, i.setOver = context.WithCancel(b.life)
	return i
}

// Namespace implements [work.Namespaced].
func (i *instance) Namespace() string { return i.key.Namespace }

func (i *instance) object() *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: i.key.Namespace, Name: i.key.Name}}
}

func (i *instance) created(uid types.UID) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.uid = uid
	if i.pod != nil && i.pod.UID != uid {
		i.pod = nil
	}
}

// observe takes what the watch shows under the pod's name, which may be nil.
func (i *instance) observe(pod *corev1.Pod) {
	i.mu.Lock()
	vanished := pod == nil || (i.uid != "" && pod.UID != i.uid)
	if i.vanished = i.vanished || vanished; !vanished {
		i.pod = pod
	}
	deleted := i.deleting && i.pod != nil && i.pod.DeletionTimestamp != nil
	i.mu.Unlock()
	switch {
	case vanished && deleted:
		i.backend.forget(i)
	case vanished: // it may only have lost its label, and with that its network rules
		go i.Stop()
	}
	if vanished || pod.DeletionTimestamp != nil || endingOf(pod, traits{}) != nil {
		i.setOver()
	}
	select {
	case i.changed <- struct{}{}:
	default:
	}
}

func (i *instance) status() *corev1.Pod {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.pod
}

func (i *instance) finish(ending *lease.Error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.life.Err() == nil {
		i.ending = ending
		i.end()
	}
}

// ask gives up when the pod's status shows that it has ended.
func (i *instance) ask(ctx context.Context, request link.Request, content io.Reader, result io.Writer) (link.Reply, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(i.over, cancel)()
	return i.client.Send(ctx, request, content, result)
}

// follow ends the instance when its agent takes no more calls.
func (i *instance) follow() {
	var lostAt time.Time
	for i.over.Err() == nil {
		began := time.Now()
		reply, err := i.ask(i.life, link.Request{Verb: link.Follow}, nil, nil)
		if err == nil || i.life.Err() != nil {
			i.finish(i.endingIn(reply))
			return
		}
		if lostAt.IsZero() || time.Since(began) > lostPatience {
			lostAt = time.Now()
		} else if time.Since(lostAt) > lostPatience {
			i.finish(outOfReach(err))
			return
		}
		pause(i.over, 250*time.Millisecond)
	}
	if i.backend.life.Err() == nil {
		i.finish(i.endingInStatus())
	}
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// endingIn returns why the runtime ended by itself, or nil if it has not.
func (i *instance) endingIn(reply link.Reply) *lease.Error {
	switch {
	case reply.Ending != nil:
		return explain(reply.Ending, i.record.traits)
	case !reply.Lost:
		return nil
	}
	pause(i.over, statusPatience)
	if i.over.Err() != nil {
		return i.endingInStatus()
	}
	return &lease.Error{Reason: "InstanceEnded", Public: "the function stopped taking calls"}
}

// endingInStatus is nil for a pod that someone has deleted.
func (i *instance) endingInStatus() *lease.Error {
	if pod := i.status(); pod != nil && pod.DeletionTimestamp == nil {
		return endingOf(pod, i.record.traits)
	}
	return nil
}

// failure returns the best account of a request that failed, or was refused.
func (i *instance) failure(ctx context.Context, reply link.Reply, err error, while string) error {
	if reply.Refused {
		return &lease.Error{Reason: "LoadFailed", Detail: reply.Error}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if reply.Ending == nil {
		pause(i.over, statusPatience)
	}
	ending := i.endingInStatus()
	if reply.Ending != nil {
		ending = explain(reply.Ending, i.record.traits)
	}
	if ending != nil && ending.Public == notStarted {
		while = ""
	}
	switch {
	case ending != nil:
		return &lease.Error{Reason: "LoadFailed", Public: ending.Public + while, Detail: ending.Detail}
	case i.over.Err() != nil:
		return executor.ErrInterrupted
	case err != nil:
		return fmt.Errorf("reach the function's pod: %w", err)
	}
	return errors.New(reply.Error)
}

func (i *instance) Endpoint() link.Endpoint { return i.client.Endpoint }

func (i *instance) Specializes() bool { return i.record.Version > 0 }

func (i *instance) Done() <-chan struct{} { return i.life.Done() }

func (i *instance) Ending() *lease.Error { return i.ending }

// Close leaves it to follow to end the instance, since that knows of a crash that came first.
func (i *instance) Close() bool {
	if closed, _ := i.CloseIfIdle(0); closed {
		return true
	}
	i.finish(i.endingInStatus()) // and so its pod is deleted
	return i.shut()
}

// shut asks the agent to take no more calls, until it has agreed or its pod has ended. It reports
// false if the backend has let go first.
//
// Neither silence nor a deletion that has only begun will do, since a router may still reach the pod.
func (i *instance) shut() bool {
	life := i.backend.life
	for wait := redialPeriod; !i.hasEnded(); wait = min(2*wait, time.Second) {
		if life.Err() != nil {
			return false
		}
		// Each try has a new connection, since one whose first packets were lost takes ever longer.
		try, cancel := context.WithTimeout(life, askTimeout/2)
		reply, err := i.client.Ask(try, link.Request{Verb: link.Close})
		cancel()
		if err == nil && reply.Closed {
			break
		}
		pause(life, wait)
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
		return pod != nil && endingOf(pod, traits{}) != nil
	}
}

func (i *instance) CloseIfIdle(idle time.Duration) (closed bool, unused time.Duration) {
	ctx, cancel := context.WithTimeout(i.backend.life, askTimeout)
	defer cancel()
	reply, _ := i.client.Ask(ctx, link.Request{Verb: link.Close, Idle: idle}) // follow deals with an agent that is out of reach
	return reply.Closed, min(max(reply.Unused, 0), idle)
}

func (i *instance) Check() {
	if i.checking.Swap(true) {
		return
	}
	go func() {
		defer i.checking.Store(false)
		if _, err := i.state(i.life); err != nil && i.backend.life.Err() == nil && i.over.Err() == nil {
			i.finish(outOfReach(err))
		}
	}()
}

func outOfReach(err error) *lease.Error {
	return &lease.Error{Reason: "InstanceEnded", Public: "the function's pod is out of reach", Detail: err.Error()}
}

// state asks for as long as askTimeout.
func (i *instance) state(ctx context.Context) (link.Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	return i.insist(ctx, link.Request{Verb: link.State})
}

// insist tries until the agent answers.
func (i *instance) insist(ctx context.Context, request link.Request) (link.Reply, error) {
	for wait := redialPeriod; ; wait = min(2*wait, time.Second) {
		reply, err := i.client.Ask(ctx, request)
		if err == nil || ctx.Err() != nil {
			return reply, err
		}
		pause(ctx, wait)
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
	ending := i.endingIn(reply)
	if ending != nil {
		i.log.Load().failed(ending)
	}
	return ending
}

func (i *instance) Terminate() { i.terminated.Store(true) }

func (i *instance) Stop() {
	i.finish(nil)
	if l := i.log.Load(); l != nil {
		if i.ending != nil {
			l.failed(i.ending)
		}
		if _, _, vanished := i.deletion(); vanished {
			l.setSafe() // it may be outside its network rules, so it must go at once
		}
		l.settle()
	}
	i.mu.Lock()
	i.deleting = true
	i.mu.Unlock()
	i.abortIfTerminating()
	i.backend.deletes.Add(i)
	select {
	case <-i.gone:
	case <-i.backend.life.Done():
	case <-time.After(stopPatience):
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
