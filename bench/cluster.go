package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/tenant"
)

func (p *platform) clusterBenchmarks() []benchmark {
	return []benchmark{
		{"first-call", p.firstCallWithNoPool},
		{"repair", p.repairs},
		{"active", p.labelToActiveUnderLoad},
	}
}

// findRelease reads the platform's addresses and the operator's token from the Helm release's objects.
func (p *platform) findRelease(ctx context.Context, namespace string) error {
	var router, console corev1.Service
	var pods corev1.PodList
	err := cmp.Or(
		p.kube.Get(ctx, client.ObjectKey{Namespace: namespace, Name: "router"}, &router),
		p.kube.Get(ctx, client.ObjectKey{Namespace: namespace, Name: "tenon-console"}, &console),
		p.kube.List(ctx, &pods, client.InNamespace(namespace), client.MatchingLabels{"svc": "executor"}))
	if err != nil {
		return fmt.Errorf("%w; install the chart in %s first", err, namespace)
	}
	p.routerURL = "http://" + router.Spec.ClusterIP
	p.consoleURL = "http://" + console.Spec.ClusterIP
	p.adminURLs = nil
	for _, pod := range pods.Items {
		if isReady(pod) {
			p.adminURLs = append(p.adminURLs, adminURLOf(pod))
		}
	}
	var credentials corev1.Secret
	err = p.kube.Get(ctx, client.ObjectKey{Namespace: namespace, Name: "tenon-credentials"}, &credentials)
	p.adminToken = cmp.Or(string(credentials.Data["admin-token"]), p.adminToken)
	return client.IgnoreNotFound(err) // the operator may have brought a Secret of another name
}

func adminURLOf(pod corev1.Pod) string { return "http://" + net.JoinHostPort(pod.Status.PodIP, "9090") }

// warmFunction returns a function that has one instance, and that instance's pod.
func (p *platform) warmFunction(ctx context.Context) (url string, pod corev1.Pod, err error) {
	ns, err := p.tenant(ctx, nodeJS(), 0)
	if err != nil {
		return "", pod, err
	}
	url, err = p.function(ctx, ns, nodeJS(), "f", fissionv1.FunctionSpec{RequestsPerPod: 100, Concurrency: 1})
	if err != nil {
		return "", pod, err
	}
	var pods corev1.PodList
	if err := await200(ctx, url); err != nil {
		return "", pod, err
	}
	if err := p.kube.List(ctx, &pods, client.InNamespace(ns.Name), client.HasLabels{kube.InstanceLabel}); err != nil {
		return "", pod, err
	}
	return url, pods.Items[0], nil
}

func (p *platform) labelToActiveUnderLoad(ctx context.Context) ([]row, error) {
	url, _, err := p.warmFunction(ctx)
	if err != nil {
		return nil, err
	}
	var calls, failed atomic.Int64
	calling, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		for ; calling.Err() == nil; time.Sleep(5 * time.Millisecond) {
			calls.Add(1)
			if status, _, _ := get(ctx, http.DefaultClient, url); status != http.StatusOK {
				failed.Add(1)
			}
		}
	}()
	_, active, err := p.timeLabels(ctx)
	if err != nil {
		return nil, err
	}
	const limit = 250 * time.Millisecond
	return []row{
		{
			name:     "label → phase active",
			measured: fmt.Sprintf("p99 %s (p50 %s)", ms(active.percentile(99)), ms(active.percentile(50))),
			target:   "≤ " + ms(limit),
			met:      active.percentile(99) <= limit,
		},
		{
			name:     "another tenant's calls meanwhile",
			measured: fmt.Sprintf("%d of %d failed", failed.Load(), calls.Load()),
			target:   "none",
			met:      failed.Load() == 0,
		},
	}, nil
}

// awaitEvent returns at the first event for which done is true.
func awaitEvent(events watch.Interface, done func(watch.Event) bool) error {
	for event := range events.ResultChan() {
		if done(event) {
			return nil
		}
	}
	return errors.New("the watch ended")
}

// repairs times how long it takes from deleting a ServiceAccount until the platform has created it again.
func (p *platform) repairs(ctx context.Context) ([]row, error) {
	ns, err := p.tenant(ctx, nodeJS(), 0)
	if err != nil {
		return nil, err
	}
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: ns.Name, Name: "fission-fetcher"}}
	events, err := p.watch(ctx, &corev1.ServiceAccountList{}, client.InNamespace(ns.Name),
		client.MatchingFields{"metadata.name": account.Name})
	if err != nil {
		return nil, err
	}
	defer events.Stop()
	made := func(event watch.Event) bool { return event.Type == watch.Added }
	var took samples
	for err = awaitEvent(events, made); err == nil && len(took) < 50; {
		time.Sleep(quiet)
		err = took.time(func() error { return cmp.Or(p.kube.Delete(ctx, account), awaitEvent(events, made)) })
	}
	if err != nil {
		return nil, err
	}
	worst := slices.Max(took)
	return []row{{
		name:     "a deleted account is back",
		measured: fmt.Sprintf("at most %s (p50 %s)", ms(worst), ms(took.percentile(50))),
		target:   "≤ 1 s",
		met:      worst <= time.Second,
	}}, nil
}

// firstCallWithNoPool alternates between two timings: the start of a bare pod, and the time from
// labelling a namespace that has its objects until its first 200.
func (p *platform) firstCallWithNoPool(ctx context.Context) ([]row, error) {
	_, model, err := p.warmFunction(ctx)
	if err != nil {
		return nil, err
	}
	// The kubelet checks its containers once a second. A random pause keeps the samples out of phase with that.
	pause := func() { time.Sleep(time.Second + rand.N(time.Second)) }
	var bare, first samples
	for range 40 {
		ns, err := p.namespace(ctx)
		if err != nil {
			return nil, err
		}
		url, err := p.function(ctx, ns, nodeJS(), "f", fissionv1.FunctionSpec{})
		if err := cmp.Or(err, p.environment(ctx, ns, nodeJS(), 0)); err != nil {
			return nil, err
		}
		pause()
		startPod := func() error { return p.startBarePod(ctx, ns, model.Spec.Containers[1].Image) }
		if err := bare.time(startPod); err != nil {
			return nil, err
		}
		pause()
		onboard := func() error { return cmp.Or(p.label(ctx, ns, tenant.Label), await200(ctx, url)) }
		if err := first.time(onboard); err != nil {
			return nil, err
		}
	}
	got := first.percentile(50)
	limit := bare.percentile(50) + 500*time.Millisecond
	return []row{{
		name:     "label → first 200, with no pool",
		measured: "p50 " + ms(got),
		target:   fmt.Sprintf("≤ %s (%s bare pod + 500)", ms(limit), ms(bare.percentile(50))),
		met:      got <= limit,
	}}, nil
}

func (p *platform) startBarePod(ctx context.Context, ns *corev1.Namespace, image string) error {
	events, err := p.watch(ctx, &corev1.PodList{}, client.InNamespace(ns.Name))
	if err != nil {
		return err
	}
	defer events.Stop()
	err = p.kube.Create(ctx, barePod(metav1.ObjectMeta{Namespace: ns.Name, Name: "bare"}, image))
	if err != nil {
		return err
	}
	return awaitEvent(events, func(event watch.Event) bool {
		pod, ok := event.Object.(*corev1.Pod)
		return ok && len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].Ready
	})
}

// barePod returns a pod that only sleeps.
func barePod(meta metav1.ObjectMeta, image string) *corev1.Pod {
	sleeper := corev1.Container{Name: "bare", Image: image, Command: []string{"sleep", "3600"}}
	spec := corev1.PodSpec{TerminationGracePeriodSeconds: new(int64(1)), Containers: []corev1.Container{sleeper}}
	return &corev1.Pod{ObjectMeta: meta, Spec: spec}
}
