package watch

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/call/async"
	"github.com/tenon-faas/tenon/internal/call/invoke"
)

const (
	// One trigger's calls are held to this rate, a second.
	callRate, callBurst = 50, 500
	// maxTries is how often an event is tried that does not reach its function, by the function's own fault.
	maxTries = 10
	// The pause after a failure doubles between these.
	firstPause, maxPause = time.Second, 30 * time.Second
	// patience is how many times in a row the API server may fail before that is reported. A new tenant's rights can lag.
	patience = 3
)

// progress is what a follower has to say in its trigger's status.
type progress struct {
	// verdict is zero until there is one.
	verdict kube.Verdict
	// result is that of the last call.
	result string
	failed bool
}

// follower serves one version of one trigger. It can be stopped and run again, and goes on where it was.
type follower struct {
	trigger *fissionv1.KubernetesWatchTrigger
	router  invoke.Router
	feed    feed
	limiter *rate.Limiter
	events  *prometheus.CounterVec
	// changed is called when there is new progress. warn makes an Event, and keep stores a dead letter.
	changed func()
	warn    func(reason, message string)
	keep    func(context.Context, async.DeadLetter) error
	// calling is closed when the last call has ended. It is nil before the first of a run.
	calling chan struct{}

	mu       sync.Mutex
	progress progress
}

func (f *follower) state() progress {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.progress
}

func (f *follower) note(change func(*progress)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	before := f.progress
	if change(&f.progress); f.progress != before {
		f.changed()
	}
}

func (f *follower) conclude(v kube.Verdict) { f.note(func(p *progress) { p.verdict = v }) }

// run returns when ctx ends, or there is no such type to watch.
func (f *follower) run(ctx context.Context) {
	name, failures := kindOf(f.trigger).name, 0
	watching := kube.Verdict{Ready: true, Reason: "Watching", Message: fmt.Sprintf("Each change of a %s is sent to %q.", name, f.trigger.Spec.FunctionReference.Name)}
	defer func() {
		if f.calling != nil {
			<-f.calling
			f.calling = nil
		}
	}()
	f.feed.send = f.send
	f.feed.connected = func(began bool) {
		if began {
			failures = 0
		}
		if failures < patience {
			f.conclude(watching)
		}
	}
	for {
		err := f.follow(ctx)
		switch {
		case ctx.Err() != nil:
			return
		case err == nil:
		case apierrors.IsNotFound(err), apierrors.IsMethodNotSupported(err):
			f.conclude(kube.Problem("TypeNotServed", fmt.Sprintf("This Kubernetes API has no %ss to watch. That of tenon serve has only Pods and Services.", name)))
			return
		case errors.Is(err, errTooMany):
			failures = maxTries
			f.conclude(kube.Problem("TooManyObjects", err.Error()))
		default:
			if failures++; failures == patience {
				f.conclude(kube.Problem("WatchFailed", fmt.Sprintf("The %ss cannot be watched, and Tenon keeps trying: %v", name, err)))
			}
		}
		if !lifecycle.Sleep(ctx, wait.Jitter(pauseAfter(failures), 0.2)) {
			return
		}
	}
}

// follow is the feed's, after what an earlier run has left undone.
func (f *follower) follow(ctx context.Context) error {
	if err := f.feed.restore(ctx); err != nil {
		return fmt.Errorf("the record of what was sent cannot be read from storage: %w", err)
	}
	if f.calling == nil && f.feed.saved.failed != nil {
		if err := f.keepFailed(ctx, *f.feed.saved.failed, func() {}); err != nil {
			return err
		}
	}
	return f.feed.follow(ctx)
}

// pauseAfter is not 0 after no failure, so that a server that ends each watch at once is not hammered.
func pauseAfter(failures int) time.Duration {
	return min((firstPause/2)<<min(failures, maxTries), maxPause)
}
