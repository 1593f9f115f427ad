package watch

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/invoke"
	"github.com/tenon-faas/tenon/internal/kube"
	"github.com/tenon-faas/tenon/internal/lifecycle"
	"github.com/tenon-faas/tenon/internal/refusal"
)

const (
	// One trigger's calls are held to this rate, a second.
	callRate, callBurst = 50, 500
	// maxTries is how often an event is tried that does not reach its function.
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
	// changed is called when there is new progress, and dropped for an event that is given up.
	changed func()
	dropped func(message string)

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
		err := f.feed.follow(ctx)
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

// send returns once the function has had the event, whatever came of that, or it has been given up.
func (f *follower) send(ctx context.Context, event watch.EventType, object []byte) error {
	var body bytes.Buffer
	_ = json.Indent(&body, object, "", "    ") // the feed has encoded it
	body.WriteByte('\n')
	for tries, waits := 0, 0; ; waits++ {
		if !lifecycle.Sleep(ctx, f.limiter.Reserve().Delay()) {
			return ctx.Err()
		}
		answer, err := f.call(ctx, event, body.Bytes())
		if err != nil && ctx.Err() != nil {
			return ctx.Err()
		}
		result, failed := resultOf(answer, err)
		f.note(func(p *progress) { p.result, p.failed = result, failed })
		if err == nil || answer.Reached {
			f.events.WithLabelValues(map[bool]string{false: "succeeded", true: "failed"}[failed]).Inc()
			return nil
		}
		if !refusal.Has(err, http.StatusTooManyRequests) { // which only asks to wait
			tries++
		}
		if tries == maxTries || refusal.Has(err, http.StatusRequestEntityTooLarge) {
			f.events.WithLabelValues("dropped").Inc()
			f.dropped(fmt.Sprintf("The event %s of %s was given up: %v", event, nameIn(object), err))
			return nil
		}
		if !lifecycle.Sleep(ctx, pauseAfter(waits+1)) {
			return ctx.Err()
		}
	}
}

func (f *follower) call(ctx context.Context, event watch.EventType, body []byte) (invoke.Answer, error) {
	request := &http.Request{
		Method: http.MethodPost, URL: &url.URL{Path: "/"}, Host: "router.fission",
		Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)),
		Header: http.Header{
			"Content-Type":             {"application/json"},
			"X-Kubernetes-Event-Type":  {string(event)},
			"X-Kubernetes-Object-Type": {kindOf(f.trigger).name},
		},
	}
	return invoke.Call(f.router, request.WithContext(ctx), invoke.Target{
		Tenant: f.trigger.Namespace, Function: f.trigger.Spec.FunctionReference.Name,
		Headers: [][2]string{{"X-Fission-Watch-Name", f.trigger.Name}}, Repeatable: true,
	}, 0)
}

func resultOf(answer invoke.Answer, err error) (result string, failed bool) {
	if err != nil {
		return kube.Excerpt(err.Error()), true
	}
	return strconv.Itoa(answer.Status), answer.Status >= http.StatusBadRequest
}

func nameIn(object []byte) string {
	var head struct{ Metadata struct{ Name string } }
	_ = json.Unmarshal(object, &head)
	return head.Metadata.Name
}

// pauseAfter is not 0 after no failure, so that a server that ends each watch at once is not hammered.
func pauseAfter(failures int) time.Duration {
	return min((firstPause/2)<<min(failures, maxTries), maxPause)
}
