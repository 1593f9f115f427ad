package main

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// firstCall times how long it takes from labelling a namespace that has its objects until its first 200.
func (p *platform) firstCall(ctx context.Context) ([]row, error) {
	path, err := exec.CommandContext(ctx, "node", "-p", "process.execPath").Output() // bypasses any version manager
	if err != nil {
		return nil, err
	}
	node := strings.TrimSpace(string(path))
	var bare, first samples
	for range 30 {
		ns, err := p.namespace(ctx)
		if err != nil {
			return nil, err
		}
		url, err := p.function(ctx, ns, nodeJS(), "f", fissionv1.FunctionSpec{})
		if err := cmp.Or(err, p.environment(ctx, ns, nodeJS(), 3)); err != nil {
			return nil, err
		}
		time.Sleep(quiet)
		interpreter := exec.CommandContext(ctx, node, "-e", "")
		interpreter.Env = []string{} // variables such as NODE_EXTRA_CA_CERTS slow it down
		if err := bare.time(interpreter.Run); err != nil {
			return nil, err
		}
		err = first.time(func() error { return cmp.Or(p.label(ctx, ns, tenant.Label), await200(ctx, url)) })
		if err := cmp.Or(err, p.cleanUp(ctx)); err != nil {
			return nil, err
		}
	}
	got := first.percentile(50)
	limit := bare.percentile(50)*3/2 + 50*time.Millisecond
	return []row{{
		name:     "label → first 200, Node.js",
		measured: "p50 " + ms(got),
		target:   fmt.Sprintf("≤ %s (1.5 × %s bare start + 50)", ms(limit), ms(bare.percentile(50))),
		met:      got <= limit,
	}}, nil
}

func (p *platform) labelToActive(ctx context.Context) ([]row, error) {
	write, active, err := p.timeLabels(ctx)
	if err != nil {
		return nil, err
	}
	got := active.percentile(99)
	limit := max(50*time.Millisecond, 3*write.percentile(50))
	return []row{{
		name:     "label → phase active",
		measured: fmt.Sprintf("p99 %s (p50 %s)", ms(got), ms(active.percentile(50))),
		target:   fmt.Sprintf("≤ %s (50, or 3 × %s for a write)", ms(limit), ms(write.percentile(50))),
		met:      got <= limit,
	}}, nil
}

// timeLabels takes two timings for each namespace: the write of a label that has no effect, and the
// time from writing the tenant label until a watch event shows the phase active.
func (p *platform) timeLabels(ctx context.Context) (write, active samples, err error) {
	events, err := p.watch(ctx, &corev1.NamespaceList{}, client.MatchingLabels{runLabel: p.id})
	if err != nil {
		return nil, nil, err
	}
	defer events.Stop()
	for range 300 {
		ns, err := p.namespace(ctx)
		if err != nil {
			return nil, nil, err
		}
		isActive := func(event watch.Event) bool {
			seen, ok := event.Object.(*corev1.Namespace)
			return ok && seen.Name == ns.Name && tenant.PhaseOf(seen) == tenant.Active
		}
		err = cmp.Or(
			write.time(func() error { return p.label(ctx, ns, runLabel+"-write") }),
			active.time(func() error {
				if err := p.label(ctx, ns, tenant.Label); err != nil {
					return err
				}
				return awaitEvent(events, isActive)
			}))
		if err != nil {
			return nil, nil, err
		}
	}
	return write, active, nil
}
