package pod

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/instance/agent/link"
)

const (
	// schedulingTimeout is how long a pod may lack a node before that is reported. The pod stays pending after that,
	// since a pending pod is what makes a cluster's autoscaler add a node.
	schedulingTimeout = 10 * time.Second
	// redialPeriod is the first wait between attempts to reach an agent. It doubles, but only up to maxRedialPeriod
	// while a caller may be waiting for the answer.
	redialPeriod, maxRedialPeriod = 20 * time.Millisecond, 200 * time.Millisecond
)

// enrol returns once a new pod's runtime is up. If probed is set, the pod must also be ready.
//
// It waits for the address in the pod's status even where the agent could be
// reached sooner, since only from then on do the pod's network rules apply.
func (i *instance) enrol(ctx context.Context, probed bool, delayed func(*lease.Error)) error {
	starting, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(i.podEnded, cancel)()
	type outcome struct {
		reply link.Reply
		err   error
	}
	var answered chan outcome
	var enrolled bool
	var reported string
	for began := time.Now(); ; {
		pod := i.status()
		if pod != nil {
			delay := delayOf(pod)
			isNew := delay != nil && delay.Reason != reported
			if isNew && (delay.Reason != reasonUnschedulable || time.Since(began) >= schedulingTimeout) {
				reported = delay.Reason
				delayed(delay)
			}
			if enrolled && (!probed || ready(pod)) {
				return nil
			}
		}
		if answered == nil && pod != nil && pod.Status.PodIP != "" {
			answered = make(chan outcome, 1)
			i.setClient(pod)
			go func() {
				signed := i.backend.keys.sign(i.client.Endpoint.ID, i.record)
				reply, err := i.askUntilAnswered(starting, link.Request{Verb: link.Enrol, Record: signed})
				answered <- outcome{reply, err}
			}()
		}
		select {
		case <-i.changed:
		case <-time.After(time.Second):
		case o := <-answered:
			enrolled = o.err == nil && o.reply.Error == ""
			if !enrolled {
				return i.startFailure(ctx, o.reply, o.err)
			}
		case <-starting.Done():
			return i.startFailure(ctx, link.Reply{}, starting.Err())
		}
	}
}

func (i *instance) setClient(pod *corev1.Pod) {
	i.client = link.Client{Identity: i.backend.Identity, Endpoint: i.backend.keys.endpoint(pod)}
}

func (i *instance) startFailure(ctx context.Context, reply link.Reply, err error) error {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return startTimeoutError(i.status(), i.record.traits)
	}
	return i.failure(ctx, reply, err, " while starting")
}
