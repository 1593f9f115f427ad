package pod

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/record/logs"
)

const (
	// A log is opened logDelay after the load, so as not to compete with the first
	// call, and at most slowLoad after the load began. The node keeps it meanwhile.
	logDelay, slowLoad = 50 * time.Millisecond, time.Second
	// statusPeriod is how often the watch's cache is asked whether the container has started.
	statusPeriod = 50 * time.Millisecond
	// logPatience is how long a pod's deletion waits for its log to be open, and
	// how long that is still read once the pod is gone.
	logPatience = 5 * time.Second
	// followedPerNode is half of the inotify instances that Linux allows by default,
	// of which a kubelet takes one for each followed log. Other logs are polled.
	followedPerNode     = 64
	firstPoll, lastPoll = time.Second, 8 * time.Second
	// A flood is left unread for floodRest, and then taken up at its last floodTail lines.
	floodRest, floodTail = 5 * time.Second, 1000
	floodNote            = "the instance prints more than can be kept, so only the last 1000 lines of its next 5 seconds follow"
)

// Logs is how what pods print gets into their functions' logs.
type Logs struct {
	Store      *logs.Store
	Open       kube.OpenLog
	Namespaces *kube.Store[*corev1.Namespace]
}

// podLog copies what one pod's runtime prints.
type podLog struct {
	instance *instance
	source   logs.Source
	// running is set once the container is known to have started.
	running atomic.Bool
	// fault is why the instance failed, if it did.
	fault atomic.Pointer[string]
	// loading ends with the load, and serving when the pod is about to be deleted.
	loading, serving       context.Context
	endLoading, endServing context.CancelFunc
	// unsafe ends when the log is open for the last time, or is past saving.
	unsafe  context.Context
	setSafe context.CancelFunc
	settled sync.Once
}

// keepLog starts to copy the instance's log, unless that has been done. With resume
// it goes on from where an earlier controller got to.
func (i *instance) keepLog(function types.UID, t traits, resume bool) *podLog {
	if l := i.log.Load(); l != nil {
		return l
	}
	l := &podLog{instance: i, source: logs.Source{Tenant: i.tenant, Function: function, Instance: i.key.Name}}
	l.serving, l.endServing = context.WithCancel(i.backend.life)
	l.loading, l.endLoading = context.WithCancel(l.serving)
	l.unsafe, l.setSafe = context.WithCancel(i.backend.life)
	i.log.Store(l)
	go l.run(t, resume)
	return l
}

// failed keeps the first failure, for when the pod is deleted. An instance without a function has no log.
func (l *podLog) failed(err error) {
	if summary := executor.Summary(err); l != nil && summary != "" {
		l.fault.CompareAndSwap(nil, &summary)
	}
}

// settle returns when the pod can be deleted. A kubelet serves a log that is open
// to its end, and may remove any other at once.
func (l *podLog) settle() {
	l.settled.Do(func() {
		l.endServing()
		pause(l.unsafe, logPatience)
		if fault := l.fault.Load(); fault != nil {
			pause(l.instance.backend.life, 2*logDelay) // so that it comes after the last output
			l.instance.backend.Logs.Store.Note(l.source, *fault)
		}
	})
}

func (l *podLog) run(t traits, resume bool) {
	defer l.setSafe()
	i, store := l.instance, l.instance.backend.Logs.Store
	ctx, cancel := context.WithCancel(i.backend.life)
	defer cancel()
	go func() {
		select {
		case <-i.gone:
			l.endServing()
			pause(ctx, logPatience)
			cancel()
		case <-ctx.Done():
		}
	}()
	writer := store.Open(l.source)
	defer writer.Close()
	lines := &transcript{add: writer.Add, marked: t.Language != ""}
	if resume {
		lines.position = l.position(ctx)
	} else {
		pause(l.loading, slowLoad)
		pause(l.serving, logDelay)
	}
	l.copy(ctx, lines, writer)
}

// position gives up the lines of the handover only if storage stays away for the rest of the pod's life.
func (l *podLog) position(ctx context.Context) time.Time {
	began := time.Now()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.serving, func() { pause(ctx, logPatience/2); cancel() })()
	position, err := l.instance.backend.Logs.Store.Position(ctx, l.source)
	if err != nil {
		return began
	}
	return position
}

// copy returns when the container has ended and all is read, or ctx has ended.
func (l *podLog) copy(ctx context.Context, lines *transcript, writer *logs.Writer) {
	i := l.instance
	var tail *int64
	for wait := firstPoll; ctx.Err() == nil; {
		container, node := runtimeStatus(i.status())
		if container.Name == "" || container.State.Waiting != nil {
			if l.serving.Err() != nil && !l.running.Load() {
				return
			}
			pause(ctx, statusPeriod)
			continue
		}
		before, stopping := lines.position, l.serving.Err() != nil
		done, err := l.read(ctx, lines, container, node, tail)
		if tail = nil; lines.position.After(before) {
			wait = firstPoll
		}
		switch {
		case done || apierrors.IsNotFound(err):
			return
		case errors.Is(err, errFlood):
			writer.Note(floodNote)
			tail = new(int64(floodTail))
			pause(l.serving, floodRest)
		case stopping: // nothing is gained by keeping the pod
			l.setSafe()
			pause(ctx, firstPoll)
		default:
			if err != nil && ctx.Err() == nil {
				i.backend.logWarnings.Do(func() { i.backend.Log.Warn("a pod's log cannot be read", "pod", i.key, "error", err) })
			}
			pause(l.serving, wait)
			wait = min(2*wait, lastPoll)
		}
	}
}

// read takes one answer, and reports whether that had the container's last line.
func (l *podLog) read(ctx context.Context, lines *transcript, container corev1.ContainerStatus, node string, tail *int64) (done bool, err error) {
	i := l.instance
	options := &corev1.PodLogOptions{Container: container.Name, Timestamps: true, TailLines: tail}
	if !lines.position.IsZero() {
		options.SinceTime = &metav1.Time{Time: lines.position.Add(-time.Second)}
	}
	if options.Follow = i.backend.countFollowed(node, 1); options.Follow {
		defer i.backend.countFollowed(node, -1)
	}
	options.Follow = options.Follow || l.serving.Err() != nil
	answer, err := i.backend.Logs.Open(ctx, i.key, options)
	if err != nil {
		return false, err
	}
	defer answer.Close()
	if options.Follow {
		defer context.AfterFunc(l.serving, l.setSafe)()
	}
	err = lines.read(answer, func() bool {
		done = container.State.Terminated != nil || (options.Follow && i.over.Err() != nil)
		return done
	})
	return done, err
}

// runtimeStatus returns zeros while the pod's status has none.
func runtimeStatus(pod *corev1.Pod) (status corev1.ContainerStatus, node string) {
	if pod != nil {
		for _, c := range pod.Status.ContainerStatuses {
			if c.Name != agentContainer {
				return c, pod.Status.HostIP
			}
		}
	}
	return status, ""
}

// countFollowed reports whether the node has room.
func (b *Backend) countFollowed(node string, change int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.followed[node]+change > followedPerNode {
		return false
	}
	if b.followed[node] += change; b.followed[node] == 0 {
		delete(b.followed, node)
	}
	return true
}
