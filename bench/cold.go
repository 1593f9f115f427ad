package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
)

const coldRounds, coldPool = 25, 2

// startsFromPools times first calls, each to a function and package never used before, with the pool full.
func startsFromPools(ctx context.Context, c contest) (rows []row, err error) {
	target, languages := fissionColdStart/5, []language{nodeJS(), python()}
	switch c.ours.kind {
	case serve:
		target = 20 * time.Millisecond
	case foreign:
		languages = languages[:1] // the one whose image has a flag
	}
	for _, l := range languages {
		ours, theirs, err := takeTurns(ctx, c, coldRounds, func(p *platform, ctx context.Context) (turn[time.Duration], error) { return p.preparePool(ctx, l) })
		if err := cmp.Or(err, c.ours.cleanUp(ctx), c.cleanUp(ctx)); err != nil {
			return rows, err
		}
		rows, c.fission = append(rows, timeRow("cold start from a pool, "+l.name+c.ours.where(), ours, theirs, target)), nil
	}
	return rows, nil
}

func (p *platform) preparePool(ctx context.Context, l language) (turn[time.Duration], error) {
	ns, err := p.tenant(ctx, l, coldPool)
	if err != nil {
		return nil, err
	}
	var url string
	next := func() (err error) {
		url, err = p.function(ctx, ns, l, fmt.Sprint("f", p.made.Add(1)), fissionv1.FunctionSpec{InvokeStrategy: pooled()})
		return cmp.Or(err, p.awaitFullPool(ctx, ns))
	}
	return func() (time.Duration, error) {
		time.Sleep(quiet)
		took, err := timeAnswer(ctx, url, "hello", time.Now().Add(routePatience))
		return took, cmp.Or(err, next())
	}, next()
}

// awaitFullPool goes by Fission's labels where there are no metrics.
func (p *platform) awaitFullPool(ctx context.Context, ns *corev1.Namespace) error {
	if p.kind != foreign {
		return p.awaitMetric(ctx, "tenon_pooled_instances", coldPool)
	}
	err := await(ctx, "the pool to fill", 200*time.Millisecond, func() (bool, error) {
		var pods corev1.PodList
		err := p.kube.List(ctx, &pods, client.MatchingLabels{"environmentNamespace": ns.Name, "environmentName": "env", "managed": "true"})
		return len(slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return !isReady(pod) })) >= coldPool, err
	})
	time.Sleep(time.Second) // Fission calls a pod ready before its runtime listens
	return err
}

func isReady(pod corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
