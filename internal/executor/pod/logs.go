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
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/record/logs"
)

const (
	// A log is opened logDelay after the load, so as not to compete with the first
	// call, and at most slowLoad after the load began. The node keeps it meanwhile.
	logDelay, slowLoad = 50 * time.Millisecond, time.Second
	// statusPeriod is how often the pod's cached status is checked for the container's start.
	statusPeriod = 50 * time.Millisecond
	// logTimeout is how long a pod's deletion waits for its log to be opened, and how long the log is still read once
	// the pod is gone.
	logTimeout = 5 * time.Second
	// followedPerNode is half of the inotify instances that Linux allows by default,
	// of which a kubelet takes one for each followed log. Other logs are polled.
	followedPerNode     = 64
	firstPoll, lastPoll = time.Second, 8 * time.Second
	// A log that grows faster than it can be stored is left unread for floodPause, and then resumed at its last
	// floodTail lines.
	floodPause, floodTail = 5 * time.Second, 1000
	floodNote             = "the instance prints more than can be kept, " +
		"so only the last 1000 lines of its next 5 seconds follow"
)

// Logs is what the backend needs to copy the output of pods into their functions' logs.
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
	// failure is why the instance failed, if it did.
	failure atomic.Pointer[string]
	// loading ends with the load, and serving when the pod is about to be deleted.
	loading, serving       context.Context
	endLoading, endServing context.CancelFunc
	// protecting holds up the pod's deletion. allowDelete ends it, once the log's last stream is open or the rest of
	// the log cannot be saved.
	protecting  context.Context
	allowDelete context.CancelFunc
	prepared    sync.Once
}

// startLog starts to copy the instance's log, unless that has been done. With resume it continues after the last line
// that an earlier controller stored.
func (i *instance) startLog(function types.UID, t traits, resume bool) *podLog {
	if l := i.log.Load(); l != nil {
		return l
	}
	l := &podLog{instance: i, source: logs.Source{Tenant: i.tenant, Function: function, Instance: i.key.Name}}
	l.serving, l.endServing = context.WithCancel(i.backend.life)
	l.loading, l.endLoading = context.WithCancel(l.serving)
	l.protecting, l.allowDelete = context.WithCancel(i.backend.life)
	i.log.Store(l)
	go l.run(t, resume)
	return l
}

// failed records the instance's first failure, which is logged when the pod is deleted. l may be nil, since an instance
// without a function has no log.
func (l *podLog) failed(err error) {
	if summary := executor.Summary(err); l != nil && summary != "" {
		l.failure.CompareAndSwap(nil, &summary)
	}
}

// prepareDelete returns when the pod can be deleted without losing output. A kubelet serves a log stream that is
// already open to its end, but may remove any other log at once.
func (l *podLog) prepareDelete() {
	l.prepared.Do(func() {
		l.endServing()
		lifecycle.Sleep(l.protecting, logTimeout)
		if fault := l.failure.Load(); fault != nil {
			lifecycle.Sleep(l.instance.backend.life, 2*logDelay) // so that it comes after the last output
			l.instance.backend.Logs.Store.Note(l.source, *fault)
		}
	})
}

func (l *podLog) run(t traits, resume bool) {
	defer l.allowDelete()
	i, store := l.instance, l.instance.backend.Logs.Store
	ctx, cancel := context.WithCancel(i.backend.life)
	defer cancel()
	go func() {
		select {
		case <-i.gone:
			l.endServing()
			lifecycle.Sleep(ctx, logTimeout)
			cancel()
		case <-ctx.Done():
		}
	}()
	writer := store.Open(l.source)
	defer writer.Close()
	lines := &logParser{add: writer.Add, marked: t.Language != ""}
	if resume {
		lines.position = l.position(ctx)
	} else {
		lifecycle.Sleep(l.loading, slowLoad)
		lifecycle.Sleep(l.serving, logDelay)
	}
	l.copy(ctx, lines, writer)
}

// position returns the time of the last line that an earlier controller stored. If storage stays unavailable for the
// rest of the pod's life, it returns the time of its own call, and the lines before that are lost.
func (l *podLog) position(ctx context.Context) time.Time {
	began := time.Now()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.serving, func() {
		lifecycle.Sleep(ctx, logTimeout/2)
		cancel()
	})()
	position, err := l.instance.backend.Logs.Store.Position(ctx, l.source)
	if err != nil {
		return began
	}
	return position
}

// copy stores the container's log, by following or by polling it. It returns when the container has ended and all of
// the log is read, or when ctx ends.
func (l *podLog) copy(ctx context.Context, lines *logParser, writer *logs.Writer) {
	i := l.instance
	var tail *int64
	for wait := firstPoll; ctx.Err() == nil; {
		container, node := runtimeStatus(i.status())
		if container.Name == "" || container.State.Waiting != nil {
			if l.serving.Err() != nil && !l.running.Load() {
				return
			}
			lifecycle.Sleep(ctx, statusPeriod)
			continue
		}
		before := lines.position
		stopping := l.serving.Err() != nil
		done, err := l.read(ctx, lines, container, node, tail)
		tail = nil
		if lines.position.After(before) {
			wait = firstPoll
		}
		switch {
		case done || apierrors.IsNotFound(err):
			return
		case errors.Is(err, errFlood):
			writer.Note(floodNote)
			tail = new(int64(floodTail))
			lifecycle.Sleep(l.serving, floodPause)
		case stopping: // nothing is gained by keeping the pod
			l.allowDelete()
			lifecycle.Sleep(ctx, firstPoll)
		default:
			if err != nil && ctx.Err() == nil {
				i.backend.logWarnings.Do(func() {
					i.backend.Log.Warn("a pod's log cannot be read", "pod", i.key, "error", err)
				})
			}
			lifecycle.Sleep(l.serving, wait)
			wait = min(2*wait, lastPoll)
		}
	}
}

// read makes one request for the log, and reports whether the response had the container's last line.
func (l *podLog) read(
	ctx context.Context, lines *logParser, container corev1.ContainerStatus, node string, tail *int64,
) (done bool, err error) {
	i := l.instance
	options := &corev1.PodLogOptions{Container: container.Name, Timestamps: true, TailLines: tail}
	if !lines.position.IsZero() {
		options.SinceTime = &metav1.Time{Time: lines.position.Add(-time.Second)}
	}
	options.Follow = i.backend.countFollowed(node, 1)
	if options.Follow {
		defer i.backend.countFollowed(node, -1)
	}
	options.Follow = options.Follow || l.serving.Err() != nil
	answer, err := i.backend.Logs.Open(ctx, i.key, options)
	if err != nil {
		return false, err
	}
	defer answer.Close()
	if options.Follow {
		defer context.AfterFunc(l.serving, l.allowDelete)()
	}
	err = lines.read(answer, func() bool {
		done = container.State.Terminated != nil || (options.Follow && i.podEnded.Err() != nil)
		return done
	})
	return done, err
}

// runtimeStatus returns the status of the runtime's container, and the address of its node. Both are zero until the
// pod's status has them.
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

// countFollowed adds change to the number of logs that are followed on a node. It reports false, and changes nothing,
// if that would exceed followedPerNode.
func (b *Backend) countFollowed(node string, change int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.followed[node]+change > followedPerNode {
		return false
	}
	b.followed[node] += change
	if b.followed[node] == 0 {
		delete(b.followed, node)
	}
	return true
}
