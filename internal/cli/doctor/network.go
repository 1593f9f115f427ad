package doctor

import (
	"context"
	"fmt"
	"sync"

	networkingv1 "k8s.io/api/networking/v1"
)

// checkNetwork finds out whether the cluster enforces NetworkPolicy. Nothing in the
// API says so: a cluster that ignores policies accepts them all the same.
func (d *doctor) checkNetwork(ctx context.Context) ([]finding, error) {
	const cannotTell = "Cannot tell whether NetworkPolicy is enforced: "
	image := d.probeImage()
	switch {
	case d.options.skipProbe:
		return []finding{unknown.finding(cannotTell + "the probe was skipped.").
			fix("Run doctor without --skip-probe.")}, nil
	case image == "":
		return []finding{unknown.finding(cannotTell + "the probe needs Tenon's image.").
			fix("Name it with --image.")}, nil
	}
	return d.inProbeNamespace(ctx, "restricted", func(namespace string) ([]finding, error) {
		return d.probeNetwork(ctx, namespace, image), nil
	})
}

func (d *doctor) probeNetwork(ctx context.Context, namespace, image string) []finding {
	directions := []networkingv1.PolicyType{networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress}
	findings := make([]finding, len(directions))
	var wg sync.WaitGroup
	for i, direction := range directions {
		wg.Go(func() {
			p := probe{client: d.client, namespace: namespace, image: image, direction: direction}
			enforced, err := p.run(ctx)
			findings[i] = judgeProbe(p.name(), enforced, err)
		})
	}
	wg.Wait()
	return findings
}

func judgeProbe(direction string, enforced bool, err error) finding {
	switch {
	case err != nil:
		return unknown.finding("Cannot tell whether NetworkPolicy is enforced for %s: %v", direction, err).
			fix("Remove the cause. If it is the image, " +
				"pass --image with one of this version that needs no pull secret.")
	case !enforced:
		return failed.finding("NetworkPolicy is not enforced for %s, so tenants' functions are not isolated.",
			direction).
			with(fmt.Sprintf("a pod still connected %s after a policy forbade it", policyTimeout)).
			fix("Use a network plugin that enforces it, such as Cilium or Calico, " +
				"or switch enforcement on in the one you have.")
	}
	return passed.finding("NetworkPolicy is enforced for %s.", direction)
}
