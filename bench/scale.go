package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const (
	fewTenants = 10
	// leastTenants is the minimum of -tenants. It covers the tenants that are timed, and some to be labelled at once.
	leastTenants = 100
	// mostAtOnce is how many tenants are labelled at once, unless that is more than half of all.
	mostAtOnce = 1000
	// discovery is longer than Kubernetes' controllers take to notice new kinds and start watching them.
	discovery = 40 * time.Second
)

// scaleRun is the state of the benchmark scale, while it grows a platform from few tenants to many.
type scaleRun struct {
	*platform
	namespaces *kube.Store[*corev1.Namespace]
	// tenants has all tenants so far. The first gets the calls and the changes.
	tenants []*corev1.Namespace
	// instances is set if the platform can start instances.
	instances bool
	// err joins the errors of the steps so far.
	err error
}

// scale compares many idle tenants with few. A step that fails loses only its own rows.
func (p *platform) scale(ctx context.Context, many int) ([]row, error) {
	if many < leastTenants {
		return nil, fmt.Errorf("-tenants is %d; it must be at least %d", many, leastTenants)
	}
	s := &scaleRun{platform: p}
	stop, err := s.prepare(ctx)
	if err != nil {
		return nil, err
	}
	defer stop()
	if err := s.grow(ctx, fewTenants); err != nil {
		return nil, err
	}
	if err := s.payOneTimeCosts(ctx); err != nil {
		return nil, err
	}
	progress("watching %d idle tenants for a minute", fewTenants)
	fewCost, fewCostErr := p.idleCost(ctx)
	fewTimes := s.timeAll(ctx)

	atOnce := min(mostAtOnce, many/2)
	if err := s.grow(ctx, many-atOnce); err != nil {
		return nil, err
	}
	s.step(fmt.Sprint(atOnce, " tenants labelled at once"), func() ([]row, error) { return s.labelAtOnce(ctx, atOnce) })
	if err := s.grow(ctx, many); err != nil { // creates tenants only if labelAtOnce has failed
		return nil, errors.Join(s.err, err)
	}
	s.step(fmt.Sprint("the cost of ", many, " idle tenants"), func() ([]row, error) {
		manyCost, err := p.idleCost(ctx)
		if err = cmp.Or(fewCostErr, err); err != nil {
			return nil, err
		}
		return compareCosts(fewCost, manyCost, many), nil
	})
	for i, manyTime := range s.timeAll(ctx) {
		s.step(manyTime.name, func() ([]row, error) { return manyTime.against(fewTimes[i], many) })
	}
	s.step("a router's start → ready", func() ([]row, error) { return s.routerStart(ctx, many) })
	s.step("what a tenant has stored", func() ([]row, error) { return s.stored(ctx) })
	s.step("the controller's restart", func() ([]row, error) { return s.controllerRestart(ctx, many) })
	return nil, s.err
}

// step runs one measurement, and adds its rows to the table at once.
func (s *scaleRun) step(name string, measure func() ([]row, error)) {
	s.err = errors.Join(s.err, s.results.measure(name, measure))
}

// prepare finds out whether instances can start, and watches the run's namespaces until stop is called.
func (s *scaleRun) prepare(ctx context.Context) (stop func(), err error) {
	s.instances = s.kind == serve
	if !s.instances {
		var nodes corev1.NodeList
		if err := s.kube.List(ctx, &nodes); err != nil {
			return nil, err
		}
		s.instances = len(nodes.Items) > 0
	}
	cluster, err := kube.Connect(s.config)
	if err != nil {
		return nil, err
	}
	s.namespaces = kube.Watch(cluster, &corev1.Namespace{}, "",
		metav1.ListOptions{LabelSelector: runLabel + "=" + s.id})
	return lifecycle.Start(ctx, cluster.Run), nil
}

// payOneTimeCosts triggers what a platform allocates once in its life, so that the tenants are not blamed for it.
func (s *scaleRun) payOneTimeCosts(ctx context.Context) error {
	defer lifecycle.Sleep(ctx, discovery)
	if !s.instances {
		return nil
	}
	_, stop, err := s.warmUp(ctx)
	if err != nil {
		return err
	}
	return stop()
}

// grow adds tenants up to the given number, and returns once the platform has finished its work on them.
func (s *scaleRun) grow(ctx context.Context, to int) error {
	began := time.Now()
	more, err := s.populate(ctx, max(to-len(s.tenants), 0), true)
	if err != nil {
		return err
	}
	if s.kind == foreign && len(s.tenants) == 0 {
		if err := awaitRoute(ctx, s.urlOf(more[0], "f")); err != nil {
			return fmt.Errorf("%w; does the platform take namespaces by their label? If not, use -namespace", err)
		}
	}
	s.tenants = append(s.tenants, more...)
	if err := cmp.Or(s.awaitActive(ctx, more), s.awaitQuiet(ctx)); err != nil {
		return err
	}
	progress("%d tenants are at rest, after %.0f s", len(s.tenants), time.Since(began).Seconds())
	return nil
}

// awaitActive waits for the tenants' phase. On a platform that may not be Tenon, it waits for their routes instead.
func (s *scaleRun) awaitActive(ctx context.Context, namespaces []*corev1.Namespace) error {
	next := 0
	return await(ctx, "the tenants to be active", 10*time.Millisecond, func() (bool, error) {
		for ; next < len(namespaces); next++ {
			if s.kind == foreign {
				if known, err := routed(ctx, s.urlOf(namespaces[next], "f")); !known {
					return false, err
				}
				continue
			}
			if ns := s.namespaces.Get("", namespaces[next].Name); ns == nil || tenant.PhaseOf(ns) != tenant.Active {
				return false, s.alive()
			}
		}
		return true, nil
	})
}

// alive returns an error if a role that the benchmark has started has ended.
func (p *platform) alive() error {
	if in := p.installation; in != nil {
		return cmp.Or(in.router.check(), in.controller.check(), in.storage.check())
	}
	return nil
}

// writes returns the API server's count of all clients' writes to the kinds that tenants have.
func (p *platform) writes(ctx context.Context) (float64, error) {
	series := regexp.MustCompile(`(group="(fission\.io|tenon\.dev)"|,resource="(namespaces|rolebindings|` +
		`serviceaccounts|networkpolicies|resourcequotas|limitranges|configmaps|events)")` +
		`.*verb="(POST|PUT|PATCH|DELETE)"`)
	return sumMetric(ctx, p.api, p.apiURL, "apiserver_request_total", series.MatchString)
}

// awaitQuiet returns once two seconds have passed with almost no write.
func (p *platform) awaitQuiet(ctx context.Context) error {
	const stray = 2
	before := -2.0 * stray
	return await(ctx, "the writes to end", 2*time.Second, func() (bool, error) {
		now, err := p.writes(ctx)
		calm := now-before <= stray
		before = now
		return calm, err
	})
}
