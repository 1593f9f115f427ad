package pod

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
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
	// logTimeout is how long a pod's deletion waits for its log to be opened, and how long the log is still read once
	// the pod is gone.
	logTimeout = 5 * time.Second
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

func newPodLog(i *instance, function types.UID) *podLog {
	l := &podLog{instance: i, source: logs.Source{Tenant: i.tenant, Function: function, Instance: i.key.Name}}
	l.serving, l.endServing = context.WithCancel(i.backend.life)
	l.loading, l.endLoading = context.WithCancel(l.serving)
	l.protecting, l.allowDelete = context.WithCancel(i.backend.life)
	return l
}

// startLog starts to copy the instance's log, unless that has been done. With resume it continues after the last line
// that an earlier controller stored.
func (i *instance) startLog(function types.UID, t traits, resume bool) *podLog {
	if l := i.log.Load(); l != nil {
		return l
	}
	l := newPodLog(i, function)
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
	reader := newLogReader(l, writer, t)
	if resume {
		reader.resumeAfter(l.position(ctx))
	} else {
		lifecycle.Sleep(l.loading, slowLoad)
		lifecycle.Sleep(l.serving, logDelay)
	}
	reader.copy(ctx)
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
