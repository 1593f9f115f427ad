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
	// schedulingPatience is how long a pod may lack a node before anyone is told. It
	// stays pending after that, which is what makes an autoscaler add one.
	schedulingPatience = 10 * time.Second
	redialPeriod       = 20 * time.Millisecond
)

// enrol returns once a new pod's runtime is up.
//
// It waits for the address in the pod's status even where the agent could be
// reached sooner, since only from then on do the pod's network rules apply.
func (i *instance) enrol(ctx context.Context, probed bool, delayed func(*lease.Error)) error {
	starting, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(i.over, cancel)()
	type outcome struct {
		reply link.Reply
		err   error
	}
	var answered chan outcome
	var enrolled bool
	var told string
	for began := time.Now(); ; {
		pod := i.status()
		if pod != nil {
			if delay := delayOf(pod); delay != nil && delay.Reason != told && (delay.Reason != reasonUnschedulable || time.Since(began) >= schedulingPatience) {
				told = delay.Reason
				delayed(delay)
			}
			if enrolled && (!probed || ready(pod)) {
				return nil
			}
		}
		if answered == nil && pod != nil && pod.Status.PodIP != "" {
			answered = make(chan outcome, 1)
			i.connect(pod)
			go func() {
				reply, err := i.insist(starting, link.Request{Verb: link.Enrol, Record: i.backend.keys.sign(i.client.Endpoint.ID, i.record)})
				answered <- outcome{reply, err}
			}()
		}
		select {
		case <-i.changed:
		case <-time.After(time.Second):
		case o := <-answered:
			if enrolled = o.err == nil && o.reply.Error == ""; !enrolled {
				return i.notStarted(ctx, o.reply, o.err)
			}
		case <-starting.Done():
			return i.notStarted(ctx, link.Reply{}, starting.Err())
		}
	}
}

func (i *instance) connect(pod *corev1.Pod) {
	i.client = link.Client{Identity: i.backend.Identity, Endpoint: i.backend.keys.endpoint(pod)}
}

func (i *instance) notStarted(ctx context.Context, reply link.Reply, err error) error {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return tardinessOf(i.status(), i.record.traits)
	}
	return i.failure(ctx, reply, err, " while starting")
}
