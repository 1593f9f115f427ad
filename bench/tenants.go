package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// runLabel marks the objects that a run has created, so that it deletes nothing else.
const runLabel = "tenon.dev/bench"

// writers is how many requests are sent to the API server at once when many tenants are created or labelled.
const writers = 32

// inParallel calls do for 0 to n-1, and stops at the first failure.
func inParallel(ctx context.Context, n, atOnce int, do func(ctx context.Context, i int) error) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i := 0; i < n && running.Err() == nil; i++ {
		group.Go(func() error { return do(running, i) })
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

// namespace creates a namespace that is not a tenant yet.
func (p *platform) namespace(ctx context.Context) (*corev1.Namespace, error) {
	return p.namespaceWith(ctx, nil)
}

func (p *platform) namespaceWith(ctx context.Context, labels map[string]string) (*corev1.Namespace, error) {
	if p.fixed != "" {
		if p.taken.Swap(true) {
			return nil, errOneNamespace
		}
		return namespaceNamed(p.fixed), nil
	}
	ns := &corev1.Namespace{ObjectMeta: p.meta("", fmt.Sprintf("bench-%s-%d", p.id, p.made.Add(1)))}
	maps.Copy(ns.Labels, labels)
	return ns, p.kube.Create(ctx, ns)
}

func (p *platform) meta(namespace, name string) metav1.ObjectMeta {
	meta := metav1.ObjectMeta{Namespace: namespace, Name: name}
	if namespace == "" || namespace == p.fixed {
		meta.Labels = map[string]string{runLabel: p.id}
	}
	return meta
}

func namespaceNamed(name string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

func (p *platform) label(ctx context.Context, ns *corev1.Namespace, name string) error {
	return p.setLabel(ctx, ns, name, "true")
}

func (p *platform) setLabel(ctx context.Context, ns *corev1.Namespace, name, value string) error {
	return p.merge(ctx, ns, `{"metadata":{"labels":{%q:%q}}}`, name, value)
}

func (p *platform) merge(ctx context.Context, obj client.Object, format string, args ...any) error {
	return p.kube.Patch(ctx, obj, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...)))
}

// tenantLabels returns the labels that make a namespace a tenant. For a platform that may be
// Fission, they include Fission's label.
func (p *platform) tenantLabels() map[string]string {
	if p.kind == foreign {
		return map[string]string{tenant.Label: "true", tenant.EnabledLabel: "true"}
	}
	return map[string]string{tenant.Label: "true"}
}

// enrol makes a namespace a tenant.
func (p *platform) enrol(ctx context.Context, ns *corev1.Namespace) error {
	if p.fixed != "" {
		return nil
	}
	labels, _ := json.Marshal(p.tenantLabels()) // plain data
	return p.merge(ctx, ns, `{"metadata":{"labels":%s}}`, labels)
}

// tenant creates a tenant with one environment.
func (p *platform) tenant(ctx context.Context, l language, pool int) (*corev1.Namespace, error) {
	ns, err := p.namespace(ctx)
	if err != nil {
		return nil, err
	}
	if err := p.environment(ctx, ns, l, pool); err != nil {
		return nil, err
	}
	return ns, p.enrol(ctx, ns)
}

func (p *platform) environment(ctx context.Context, ns *corev1.Namespace, l language, pool int) error {
	if l == nodeJS() {
		l.image = cmp.Or(p.nodeImage, l.image)
	}
	return p.kube.Create(ctx, &fissionv1.Environment{
		ObjectMeta: p.meta(ns.Name, "env"),
		Spec:       fissionv1.EnvironmentSpec{Version: 3, Poolsize: pool, Runtime: fissionv1.Runtime{Image: l.image}},
	})
}

// function creates a package, a function and a route, and returns the URL.
func (p *platform) function(
	ctx context.Context, ns *corev1.Namespace, l language, name string, spec fissionv1.FunctionSpec,
) (string, error) {
	return p.functionOf(ctx, ns, l.inline(), name, spec)
}

// functionOf is [platform.function] for code in any archive.
func (p *platform) functionOf(
	ctx context.Context, ns *corev1.Namespace, code fissionv1.Archive, name string, spec fissionv1.FunctionSpec,
) (string, error) {
	env := fissionv1.Reference{Namespace: ns.Name, Name: "env"}
	spec.Environment = env
	spec.Package.PackageRef.Namespace = ns.Name
	spec.Package.PackageRef.Name = name
	for _, obj := range []client.Object{
		&fissionv1.Package{
			ObjectMeta: p.meta(ns.Name, name),
			Spec: fissionv1.PackageSpec{
				Environment: env,
				Deployment:  code,
			},
			Status: fissionv1.PackageStatus{BuildStatus: fissionv1.BuildSucceeded}, // as Fission's CLI writes it
		},
		&fissionv1.Function{ObjectMeta: p.meta(ns.Name, name), Spec: spec},
		&fissionv1.HTTPTrigger{ObjectMeta: p.meta(ns.Name, name), Spec: fissionv1.HTTPTriggerSpec{
			RelativeURL:       pathOf(ns, name),
			Method:            http.MethodGet,
			FunctionReference: fissionv1.FunctionReference{Type: fissionv1.ReferenceByName, Name: name},
		}},
	} {
		if err := p.kube.Create(ctx, obj); err != nil {
			return "", err
		}
	}
	return p.urlOf(ns, name), nil
}

// functionObjects returns the objects that [platform.function] creates under a name, in the order of deletion.
func functionObjects(meta metav1.ObjectMeta) []client.Object {
	return []client.Object{
		&fissionv1.HTTPTrigger{ObjectMeta: meta},
		&fissionv1.Function{ObjectMeta: meta},
		&fissionv1.Package{ObjectMeta: meta},
	}
}

func pathOf(ns *corev1.Namespace, function string) string { return "/" + ns.Name + "/" + function }

func (p *platform) urlOf(ns *corev1.Namespace, function string) string {
	return p.routerURL + pathOf(ns, function)
}

// populate creates namespaces. Each has an environment with no pool, and the functions f and g with their
// packages and routes. If labelled is set they are tenants, although some may not be active yet.
func (p *platform) populate(ctx context.Context, n int, labelled bool) ([]*corev1.Namespace, error) {
	all := make([]*corev1.Namespace, n)
	var labels map[string]string
	if labelled {
		labels = p.tenantLabels()
	}
	var done atomic.Int64
	return all, inParallel(ctx, n, writers, func(ctx context.Context, i int) error {
		ns, err := p.namespaceWith(ctx, labels)
		if err != nil {
			return err
		}
		all[i] = namespaceNamed(ns.Name)
		err = p.environment(ctx, ns, nodeJS(), 0)
		for _, name := range []string{"f", "g"} {
			if err == nil {
				_, err = p.function(ctx, ns, nodeJS(), name, fissionv1.FunctionSpec{})
			}
		}
		if count := done.Add(1); count%1000 == 0 {
			progress("made %d of %d namespaces", count, n)
		}
		return err
	})
}

func (p *platform) list(ctx context.Context) ([]corev1.Namespace, error) {
	var list corev1.NamespaceList
	err := p.kube.List(ctx, &list, client.MatchingLabels{runLabel: p.id})
	return list.Items, err
}

// cleanUp returns once the run's namespaces are gone.
func (p *platform) cleanUp(ctx context.Context) error {
	if p.fixed != "" {
		return p.cleanUpFixed(ctx)
	}
	namespaces, err := p.list(ctx)
	if err != nil {
		return err
	}
	err = inParallel(ctx, len(namespaces), writers, func(ctx context.Context, i int) error {
		return client.IgnoreNotFound(p.kube.Delete(ctx, &namespaces[i]))
	})
	if err != nil {
		return err
	}
	// Poll less often for many namespaces, so that the lists leave the API server time to delete them.
	every := 200*time.Millisecond + time.Duration(len(namespaces))*time.Millisecond
	return await(ctx, "namespaces to go", every, func() (bool, error) {
		left, err := p.list(ctx)
		return len(left) == 0, err
	})
}

// cleanUpFixed deletes what the run has created in the fixed namespace, which is not its own.
func (p *platform) cleanUpFixed(ctx context.Context) (err error) {
	for _, kind := range []client.Object{
		&fissionv1.HTTPTrigger{}, &fissionv1.Function{}, &fissionv1.Package{}, &fissionv1.Environment{},
	} {
		err = errors.Join(err,
			p.kube.DeleteAllOf(ctx, kind, client.InNamespace(p.fixed), client.MatchingLabels{runLabel: p.id}))
	}
	p.taken.Store(false)
	return err
}
