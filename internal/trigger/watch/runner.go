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
	// One trigger's calls are limited to callRate a second, with bursts of callBurst.
	callRate, callBurst = 50, 500
	// maxTries is how often an event is tried if it does not reach its function through the function's own fault.
	maxTries = 10
	// The backoff after a failure doubles between these bounds.
	firstPause, maxPause = time.Second, 30 * time.Second
	// reportAfterFailures is the number of failures of the API server in a row at which they are reported. The
	// first failures are not, because a new tenant's permissions can take a moment to apply.
	reportAfterFailures = 3
)

// progress is what a runner reports in its trigger's status.
type progress struct {
	// verdict is zero until the runner has one.
	verdict kube.Verdict
	// result is the status or the error of the last call.
	result string
	failed bool
}

// runner runs one generation of one trigger. It can be stopped and run again, and then continues where it was.
type runner struct {
	trigger *fissionv1.KubernetesWatchTrigger
	router  invoke.Router
	feed    feed
	limiter *rate.Limiter
	events  *prometheus.CounterVec
	// changed is called, with mu held, when progress has changed. warn emits an Event, and keep stores a dead letter.
	changed func()
	warn    func(reason, message string)
	keep    func(context.Context, async.DeadLetter) error
	// calling is closed when the last call has ended. It is nil before the first call of a run.
	calling chan struct{}

	mu       sync.Mutex // guards progress
	progress progress
}

func (r *runner) state() progress {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.progress
}

func (r *runner) update(change func(*progress)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.progress
	change(&r.progress)
	if r.progress != before {
		r.changed()
	}
}

func (r *runner) setVerdict(v kube.Verdict) { r.update(func(p *progress) { p.verdict = v }) }

// run returns when ctx ends, or when the API server does not serve the trigger's type.
func (r *runner) run(ctx context.Context) {
	name := kindOf(r.trigger).name
	failures := 0
	watching := kube.Verdict{
		Ready:   true,
		Reason:  "Watching",
		Message: fmt.Sprintf("Each change of a %s is sent to %q.", name, r.trigger.Spec.FunctionReference.Name),
	}
	defer func() {
		if r.calling != nil {
			<-r.calling
			r.calling = nil
		}
	}()
	r.feed.send = r.send
	r.feed.connected = func(began bool) {
		if began {
			failures = 0
		}
		if failures < reportAfterFailures {
			r.setVerdict(watching)
		}
	}
	for {
		err := r.resumeAndWatch(ctx)
		switch {
		case ctx.Err() != nil:
			return
		case err == nil:
		case apierrors.IsNotFound(err), apierrors.IsMethodNotSupported(err):
			const format = "This Kubernetes API has no %ss to watch. That of tenon serve has only Pods and Services."
			r.setVerdict(kube.Problem("TypeNotServed", fmt.Sprintf(format, name)))
			return
		case errors.Is(err, errTooMany):
			failures = maxTries
			r.setVerdict(kube.Problem("TooManyObjects", err.Error()))
		default:
			failures++
			if failures == reportAfterFailures {
				r.setVerdict(kube.Problem("WatchFailed",
					fmt.Sprintf("The %ss cannot be watched, and Tenon keeps trying: %v", name, err)))
			}
		}
		if !lifecycle.Sleep(ctx, wait.Jitter(pauseAfter(failures), 0.2)) {
			return
		}
	}
}

// resumeAndWatch restores the checkpoint, finishes the failed event that an earlier run left
// there, and then runs the feed.
func (r *runner) resumeAndWatch(ctx context.Context) error {
	if err := r.feed.restore(ctx); err != nil {
		return fmt.Errorf("the record of what was sent cannot be read from storage: %w", err)
	}
	if r.calling == nil && r.feed.saved.failed != nil {
		if err := r.keepFailed(ctx, *r.feed.saved.failed, func() {}); err != nil {
			return err
		}
	}
	return r.feed.listAndWatch(ctx)
}

// pauseAfter returns the backoff. It is above 0 even without failures, so that a server that ends
// each watch at once is not hammered.
func pauseAfter(failures int) time.Duration {
	return min((firstPause/2)<<min(failures, maxTries), maxPause)
}
