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

// startsFromPools times first calls while the pool is full. Each is to a function and a package never used before.
func startsFromPools(ctx context.Context, c comparison) (rows []row, err error) {
	target := fissionColdStart / 5
	languages := []language{nodeJS(), python()}
	switch c.ours.kind {
	case serve:
		target = 20 * time.Millisecond
	case foreign:
		languages = languages[:1] // only Node.js has a flag for its image
	}
	for _, l := range languages {
		prepare := func(p *platform, ctx context.Context) (sampler[time.Duration], error) {
			return p.preparePool(ctx, l)
		}
		ours, theirs, err := alternate(ctx, c, coldRounds, prepare)
		if err := cmp.Or(err, c.ours.cleanUp(ctx), c.cleanUp(ctx)); err != nil {
			return rows, err
		}
		name := "cold start from a pool, "
		if c.ours.forks(l) {
			name = "cold start by a fork, "
		}
		rows = append(rows, timeRow(name+l.name+c.ours.where(), ours, theirs, target))
		c.fission = nil // Fission is compared on the first language only
	}
	return rows, nil
}

// forks reports whether l's instances are forks of a parent, for which a pool holds nothing.
func (p *platform) forks(l language) bool { return p.kind == serve && l == python() }

func (p *platform) preparePool(ctx context.Context, l language) (sampler[time.Duration], error) {
	ns, err := p.tenant(ctx, l, coldPool)
	if err != nil {
		return nil, err
	}
	var url string
	next := func() (err error) {
		url, err = p.function(ctx, ns, l, fmt.Sprint("f", p.made.Add(1)),
			fissionv1.FunctionSpec{InvokeStrategy: pooled()})
		if err != nil || p.forks(l) {
			return err
		}
		return p.awaitFullPool(ctx, ns)
	}
	return func() (time.Duration, error) {
		time.Sleep(quiet)
		took, err := timeAnswer(ctx, url, "hello", time.Now().Add(routeTimeout))
		return took, cmp.Or(err, next())
	}, next()
}

// awaitFullPool waits for the pool to fill. On a platform without Tenon's metrics, it counts pods by Fission's labels.
func (p *platform) awaitFullPool(ctx context.Context, ns *corev1.Namespace) error {
	if p.kind != foreign {
		return p.awaitMetric(ctx, "tenon_pooled_instances", coldPool)
	}
	err := await(ctx, "the pool to fill", 200*time.Millisecond, func() (bool, error) {
		var pods corev1.PodList
		err := p.kube.List(ctx, &pods, client.MatchingLabels{
			"environmentNamespace": ns.Name,
			"environmentName":      "env",
			"managed":              "true",
		})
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
