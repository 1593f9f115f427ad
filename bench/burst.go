package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
)

// labelAtOnce labels many namespaces that already have their objects, while another tenant is being
// called. It compares the time with a baseline: the bare writes that make a tenant active, made in the
// same namespaces just before. The baseline leaves out what else Tenon writes (the status of functions
// and routes, and an Event), so those count against Tenon.
func (s *scaleRun) labelAtOnce(ctx context.Context, n int) (rows []row, err error) {
	namespaces, err := s.populate(ctx, n, false)
	provisioned, listErr := s.provisioned(ctx, s.tenants[1])
	if err := cmp.Or(err, listErr, s.awaitQuiet(ctx)); err != nil {
		return nil, err
	}
	other := func() error { return mustBeRouted(ctx, s.urlOf(s.tenants[0], "f")) }
	what := "another tenant's route lookups meanwhile"
	if s.instances {
		url, stop, warmErr := s.warmUp(ctx)
		if warmErr != nil {
			return nil, warmErr
		}
		defer func() { err = errors.Join(err, stop()) }()
		other = func() error { return sayHello(ctx, http.DefaultClient, url) }
		what = "another tenant's calls meanwhile"
	}

	progress("making the bare writes for %d namespaces", n)
	bare, err := timeWithCalls(ctx, other, func() error {
		return inParallel(ctx, n, writers, func(ctx context.Context, i int) error {
			return s.writeBaseline(ctx, namespaces[i], provisioned)
		})
	})
	if err := cmp.Or(err, s.awaitQuiet(ctx)); err != nil {
		return nil, err
	}
	before, err := s.writes(ctx)
	if err != nil {
		return nil, err
	}
	progress("labelling them")
	labelled, err := timeWithCalls(ctx, other, func() error {
		enrol := func(ctx context.Context, i int) error { return s.enrol(ctx, namespaces[i]) }
		if err := inParallel(ctx, n, writers, enrol); err != nil {
			return err
		}
		return s.awaitActive(ctx, namespaces)
	})
	if err := cmp.Or(err, s.awaitQuiet(ctx)); err != nil {
		return nil, err
	}
	s.tenants = append(s.tenants, namespaces...)
	after, err := s.writes(ctx)
	ratio := float64(labelled.took) / float64(bare.took)
	needed := len(provisioned) + 2
	return []row{
		{
			name: fmt.Sprintf("%d tenants labelled at once → all active", n),
			measured: fmt.Sprintf("%.2f × the bare writes (%.1f s against %.1f s)",
				ratio, labelled.took.Seconds(), bare.took.Seconds()),
			target: "≤ 2 ×",
			met:    ratio <= 2,
		},
		{
			name: what,
			measured: fmt.Sprintf("%d of %d failed (p99 %s)", labelled.failed, len(labelled.calls),
				ms(labelled.calls.percentile(99))),
			target: "none",
			met:    labelled.failed == 0,
		},
		{
			name:     "writes for each onboarding",
			measured: fmt.Sprintf("%.1f, of which the bare writes are %d", (after-before)/float64(n), needed),
		},
	}, err
}

func mustBeRouted(ctx context.Context, url string) error {
	known, err := routed(ctx, url)
	if err == nil && !known {
		err = fmt.Errorf("the route %s is gone", url)
	}
	return err
}

// backgroundCalls holds how long some work took, and another tenant's calls during that work.
type backgroundCalls struct {
	took   time.Duration
	calls  samples
	failed int
}

// timeWithCalls times work, and meanwhile runs call every 10 ms.
func timeWithCalls(ctx context.Context, call, work func() error) (e backgroundCalls, err error) {
	stop := lifecycle.Start(ctx, func(ctx context.Context) {
		for more := true; more; more = lifecycle.Sleep(ctx, 10*time.Millisecond) {
			if err := e.calls.time(call); err != nil {
				e.failed++
				if e.failed == 1 {
					progress("%v", err)
				}
			}
		}
	})
	began := time.Now()
	err = work()
	took := time.Since(began)
	stop()
	e.took = took
	return e, err
}

// provisioned returns the objects that the platform has created in a tenant's namespace.
func (p *platform) provisioned(ctx context.Context, ns *corev1.Namespace) (objects []client.Object, err error) {
	if p.kind == serve {
		return nil, nil
	}
	for _, list := range []client.ObjectList{
		&rbacv1.RoleList{}, &rbacv1.RoleBindingList{}, &corev1.ServiceAccountList{}, &networkingv1.NetworkPolicyList{},
		&corev1.ResourceQuotaList{}, &corev1.LimitRangeList{},
	} {
		if err := p.kube.List(ctx, list, client.InNamespace(ns.Name)); err != nil {
			return nil, err
		}
		// This cannot fail: list is a list, and the callback returns nil.
		_ = meta.EachListItem(list, func(item runtime.Object) error {
			if obj := item.(client.Object); obj.GetName() != "default" {
				objects = append(objects, obj)
			}
			return nil
		})
	}
	return objects, nil
}

// writeBaseline makes the writes of an onboarding (a label, the provisioned objects and a
// condition), under names that the platform ignores.
func (p *platform) writeBaseline(ctx context.Context, ns *corev1.Namespace, provisioned []client.Object) error {
	err := p.label(ctx, namespaceNamed(ns.Name), runLabel+"-write")
	for _, model := range provisioned {
		obj := model.DeepCopyObject().(client.Object)
		*obj.(metav1.ObjectMetaAccessor).GetObjectMeta().(*metav1.ObjectMeta) = metav1.ObjectMeta{
			Namespace: ns.Name,
			Name:      "bench-" + strings.ReplaceAll(model.GetName(), ":", "-"),
			Labels:    map[string]string{kube.ManagedByLabel: "bench"},
		}
		err = cmp.Or(err, p.kube.Create(ctx, obj))
	}
	condition := fmt.Appendf(nil, `{"status":{"conditions":[{"type":%q,"status":"True","reason":"Written"}]}}`,
		runLabel)
	patch := client.RawPatch(types.StrategicMergePatchType, condition)
	return cmp.Or(err, p.kube.Status().Patch(ctx, namespaceNamed(ns.Name), patch))
}
