package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/tenant"
)

// trafficOptions are the flags of the benchmarks that call functions.
type trafficOptions struct {
	soak time.Duration
	seed uint64
	// stockImage and turn are those of the benchmark logging.
	stockImage string
	turn       time.Duration
	// fission describes a second installation, to compare with.
	fission struct{ routerURL, kubeconfig, namespace, nodeImage string }
}

func (o *trafficOptions) register(flags *flag.FlagSet) {
	flags.DurationVar(&o.soak, "soak", 10*time.Minute, "how long the benchmark soak keeps up its traffic")
	flags.Uint64Var(&o.seed, "seed", 1, "picks that traffic")
	flags.StringVar(&o.stockImage, "stock-image", "",
		"Fission's Node.js image, under a name for which Tenon uses no built-in runtime, for the benchmark logging")
	flags.DurationVar(&o.turn, "turn", warmRoundTime, "how long each turn of that benchmark is, in whole seconds")
	flags.StringVar(&o.fission.routerURL, "fission-router-url", "",
		"the router of a Fission, with which warm, logging, cold and sleeping then take turns")
	flags.StringVar(&o.fission.kubeconfig, "fission-kubeconfig", "",
		"reaches that Fission's Kubernetes API (default -kubeconfig)")
	flags.StringVar(&o.fission.namespace, "fission-namespace", "",
		"a namespace that it serves, and Tenon does not (default new ones, which need its dynamic tenancy)")
	flags.StringVar(&o.fission.nodeImage, "fission-node-image", "",
		"its Node.js environment's image (default Fission's)")
}

// trafficBenchmarks returns the benchmarks that call functions. The soak is last, because it is the longest.
func (p *platform) trafficBenchmarks(o *options) []benchmark {
	compared := func(name string, run func(context.Context, comparison) ([]row, error)) benchmark {
		return benchmark{name, func(ctx context.Context) ([]row, error) {
			c, err := p.comparison(ctx, o)
			if err != nil {
				return nil, err
			}
			rows, err := run(ctx, c)
			return rows, errors.Join(err, c.cleanUp(context.WithoutCancel(ctx)))
		}}
	}
	warm := compared("warm", warmCallsInPods)
	logging := compared("logging", func(ctx context.Context, c comparison) ([]row, error) {
		return loggingServer(ctx, c, o.traffic.stockImage, o.traffic.turn)
	})
	cold := compared("cold", startsFromPools)
	sleeping := compared("sleeping", sleepingTenants)
	soak := benchmark{"soak", func(ctx context.Context) ([]row, error) { return p.soak(ctx, o) }}
	switch p.kind {
	case serve:
		return []benchmark{cold, sleeping, {"sign-up", p.signUps}, soak}
	case release:
		return []benchmark{warm, logging, cold, sleeping, {"sign-up", p.signUps}, soak}
	case foreign:
		return []benchmark{warm, cold, sleeping, soak}
	}
	return nil
}

// where returns the suffix that tells apart the rows that are measured on both backends.
func (p *platform) where() string {
	return map[kind]string{serve: ", in serve", release: ", on the cluster"}[p.kind]
}

// comparison is the platform under test, and the Fission that it is compared with, which may be nil.
type comparison struct{ ours, fission *platform }

func (p *platform) comparison(ctx context.Context, o *options) (comparison, error) {
	c := comparison{ours: p}
	given := o.traffic.fission
	if given.routerURL == "" {
		return c, nil
	}
	f, err := connect(cmp.Or(given.kubeconfig, o.kubeconfig))
	if err != nil {
		return c, fmt.Errorf("-fission-kubeconfig: %w", err)
	}
	f.kind = foreign
	f.routerURL = strings.TrimSuffix(given.routerURL, "/")
	f.fixed = given.namespace
	f.nodeImage = given.nodeImage
	c.fission = f
	if f.fixed == "" {
		if f.apiURL == p.apiURL {
			return c, errors.New("in one cluster both would serve each new namespace; give -fission-namespace")
		}
		return c, nil
	}
	var ns corev1.Namespace
	if err := f.kube.Get(ctx, client.ObjectKey{Name: f.fixed}, &ns); err != nil {
		return c, fmt.Errorf("-fission-namespace: %w", err)
	}
	if tenant.PhaseOf(&ns) == tenant.Active {
		return c, fmt.Errorf("-fission-namespace: %s is a tenant of Tenon's too; name one that only Fission serves",
			f.fixed)
	}
	return c, nil
}

func (c comparison) cleanUp(ctx context.Context) error {
	if c.fission == nil {
		return nil
	}
	return c.fission.cleanUp(ctx)
}

// sampler takes one sample, and returns once the work that the sample has caused is over.
type sampler[T any] func() (T, error)

// alternate samples the two platforms alternately, so that a machine whose speed drifts favours
// neither. If there is no Fission, theirs is empty.
func alternate[T any](
	ctx context.Context, c comparison, rounds int, prepare func(*platform, context.Context) (sampler[T], error),
) (ours, theirs []T, err error) {
	our, err := prepare(c.ours, ctx)
	if err != nil {
		return nil, nil, err
	}
	var their sampler[T]
	if c.fission != nil {
		if their, err = prepare(c.fission, ctx); err != nil {
			return nil, nil, fmt.Errorf("on Fission: %w", err)
		}
	}
	for range rounds {
		sample, err := our()
		ours = append(ours, sample)
		if err != nil {
			return nil, nil, err
		}
		if their != nil {
			sample, err := their()
			theirs = append(theirs, sample)
			if err != nil {
				return nil, nil, fmt.Errorf("on Fission: %w", err)
			}
		}
	}
	return ours, theirs, nil
}

// timeRow compares the median of ours with limit. theirs may be empty.
func timeRow(name string, ours, theirs samples, limit time.Duration) row {
	got := ours.percentile(50)
	measured := fmt.Sprintf("p50 %s (p90 %s)", ms(got), ms(ours.percentile(90)))
	if len(theirs) > 0 {
		measured += fmt.Sprintf("; Fission takes %.1f × as long, %s",
			float64(theirs.percentile(50))/float64(got), ms(theirs.percentile(50)))
	}
	return row{name, measured, "p50 ≤ " + ms(limit), got <= limit}
}
