package doctor

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
)

// checkNetwork finds out whether the cluster enforces NetworkPolicy. Nothing in the
// API says so: a cluster that ignores policies accepts them all the same.
func (d *doctor) checkNetwork(ctx context.Context) (findings []finding, err error) {
	const cannotTell = "Cannot tell whether NetworkPolicy is enforced: "
	image := cmp.Or(d.options.image, d.install.image(rbac.Controller))
	switch {
	case d.options.skipProbe:
		return []finding{unknown.finding(cannotTell + "the probe was skipped.").
			fix("Run doctor without --skip-probe.")}, nil
	case image == "":
		return []finding{unknown.finding(cannotTell + "the probe needs Tenon's image.").
			fix("Name it with --image.")}, nil
	}

	// An interrupt must not cancel the namespace's creation, whose result would then be unknown, nor its deletion.
	uninterrupted := context.WithoutCancel(ctx)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		GenerateName: "tenon-doctor-",
		Labels:       map[string]string{probeLabel: "namespace", "pod-security.kubernetes.io/enforce": "restricted"},
	}}
	if err := d.client.Create(uninterrupted, namespace); err != nil {
		return nil, err
	}
	defer func() {
		if err := d.client.Delete(uninterrupted, namespace); client.IgnoreNotFound(err) != nil {
			findings = append(findings, warning.finding("The probe's namespace is left over: %v", err).
				fix("Delete it:", d.kubectl("delete", "namespace", namespace.Name)))
		}
	}()
	// The account named default appears only some time after its namespace.
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace.Name, Name: probeAccount}}
	if err := d.client.Create(ctx, account); err != nil {
		return nil, err
	}

	directions := []networkingv1.PolicyType{networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress}
	findings = make([]finding, len(directions))
	var wg sync.WaitGroup
	for i, direction := range directions {
		wg.Go(func() {
			p := probe{client: d.client, namespace: namespace.Name, image: image, direction: direction}
			enforced, err := p.run(ctx)
			findings[i] = judgeProbe(p.name(), enforced, err)
		})
	}
	wg.Wait()
	return findings, nil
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
