package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
)

const (
	// fewSleepers is how many tenants wake in the small bursts.
	fewSleepers = 40
	fewTarget   = time.Second
	// These targets are ratios: to the rate of bare pods, to that of `tenon serve`, and to the time of bare pods.
	timesBarePods, timesServe, podsTarget = 30, 0.6, 1.2
	// workerCallsTarget is a ratio to the rate of warm calls in a pod.
	workerCallsTarget = 0.9
)

// wakeOptions are the flags of the benchmarks whose names start with "wake/".
type wakeOptions struct {
	sleepers int
	// languages are separated by commas.
	languages string
	// ratesFile carries the rates of `tenon serve` to the run on a cluster.
	ratesFile string
}

func (o *wakeOptions) register(flags *flag.FlagSet) {
	flags.IntVar(&o.sleepers, "sleepers", 1000, "how many tenants wake/many calls at once; twice as many end up awake")
	flags.StringVar(&o.languages, "sleeper-languages", "go,nodejs,python",
		"in which languages wake/many does that; if python is last, its tenants stay awake")
	flags.StringVar(&o.ratesFile, "serve-rates", "",
		"a file in which wake/many notes the rates of tenon serve, and from which it takes them on a cluster")
}

// wakeBench calls many sleeping tenants at the same moment. A cluster must have workers.
type wakeBench struct {
	*platform
	wakeOptions
	// barePods is how long fewSleepers bare pods take to start, or 0 until that has been measured.
	barePods time.Duration
}

func (p *platform) wakeBenchmarks(o wakeOptions) []benchmark {
	b := &wakeBench{platform: p, wakeOptions: o}
	many := benchmark{"wake/many", b.many} // last, so that -keep saves deleting its tenants
	if p.kind == serve {
		return []benchmark{many}
	}
	return []benchmark{{"wake/few", b.few}, {"wake/calls", b.calls}, {"wake/pods", b.pods}, many}
}

func (b *wakeBench) few(ctx context.Context) ([]row, error) {
	woken, err := b.wakeFew(ctx, workerPlan)
	if err != nil {
		return nil, err
	}
	return []row{{
		name:     fmt.Sprintf("%d sleeping Python tenants at once, with workers", fewSleepers),
		measured: fmt.Sprintf("p90 %s (p50 %s)", ms(woken.calls.percentile(90)), ms(woken.calls.percentile(50))),
		target:   "p90 ≤ " + ms(fewTarget),
		met:      woken.calls.percentile(90) <= fewTarget,
	}}, nil
}

func (b *wakeBench) pods(ctx context.Context) ([]row, error) {
	if err := b.measureBarePods(ctx); err != nil {
		return nil, err
	}
	woken, err := b.wakeFew(ctx, podPlan)
	if err != nil {
		return nil, err
	}
	detail := fmt.Sprintf("%.1f s against %.1f s of bare pods; p50 %.1f s",
		woken.took.Seconds(), b.barePods.Seconds(), woken.calls.percentile(50).Seconds())
	name := fmt.Sprintf("%d sleeping Python tenants at once, with pods", fewSleepers)
	return []row{atMost(name, woken.took.Seconds()/b.barePods.Seconds(), detail, podsTarget)}, nil
}

func (b *wakeBench) wakeFew(ctx context.Context, planName string) (wakeUp, error) {
	tenants, err := b.tenantsOn(ctx, planName, fewSleepers)
	if err != nil {
		return wakeUp{}, err
	}
	urls, err := b.deployToEach(ctx, tenants, runtimes.Python)
	if err := cmp.Or(err, b.awaitSleep(ctx, 0)); err != nil {
		return wakeUp{}, err
	}
	return callAtOnce(ctx, urls)
}

// calls alternates between one function in a worker and the same in a pod. Neither has a cap on its CPU.
func (b *wakeBench) calls(ctx context.Context) (rows []row, err error) {
	for _, runtime := range []runtimes.Language{runtimes.NodeJS, runtimes.Python} {
		l := builtIn(runtime)
		var urls []string
		for _, planName := range []string{uncappedPodPlan, uncappedWorkerPlan} {
			tenants, err := b.tenantsOn(ctx, planName, 1)
			if err != nil {
				return rows, err
			}
			spec := fissionv1.FunctionSpec{RequestsPerPod: 100, Concurrency: 1}
			url, err := b.function(ctx, tenants[0], l, "f", spec)
			if err := cmp.Or(err, b.environment(ctx, tenants[0], l, 0), b.awaitQuiet(ctx)); err != nil {
				return rows, err
			}
			urls = append(urls, url)
		}
		err := cmp.Or(await200(ctx, urls[0]), b.inWorkers(ctx, 1, func() error { return await200(ctx, urls[1]) }))
		if err != nil {
			return rows, err
		}
		rates, ratios, err := measureRates(ctx, urls, 2*warmRounds+1)
		if err != nil {
			return rows, err
		}
		detail := fmt.Sprintf("%.0f/s against %.0f/s in a pod", rates[1], rates[0])
		rows = append(rows, atLeast("warm calls in a worker, "+l.name, ratios[1], detail, workerCallsTarget))
	}
	return rows, nil
}

// many wakes the same tenants once in each language. The last language's instances stay.
func (b *wakeBench) many(ctx context.Context) (rows []row, err error) {
	if err := b.measureBarePods(ctx); err != nil {
		return nil, err
	}
	neighbour, err := b.warmNeighbour(ctx)
	if err != nil {
		return nil, err
	}
	tenants, err := b.tenantsOn(ctx, workerPlan, b.sleepers)
	if err != nil {
		return nil, err
	}
	rates := map[runtimes.Language]float64{}
	var runtime runtimes.Language
	for name := range strings.SplitSeq(b.languages, ",") {
		if runtime != "" {
			if err := b.undeploy(ctx, tenants); err != nil {
				return rows, err
			}
		}
		runtime = runtimes.Language(name)
		urls, err := b.deployToEach(ctx, tenants, runtime)
		if err := cmp.Or(err, b.awaitSleep(ctx, 1)); err != nil {
			return rows, err
		}
		beside, err := timeWithCalls(ctx, neighbour, func() error {
			return b.inWorkers(ctx, len(urls), func() error {
				woken, err := callAtOnce(ctx, urls)
				rates[runtime] = float64(len(urls)) / woken.took.Seconds()
				return err
			})
		})
		if err != nil {
			return rows, err
		}
		b.results.add(b.rateRows(runtime, rates[runtime], beside)...)
	}
	if b.kind == serve {
		return nil, b.noteRates(rates)
	}
	if runtime != runtimes.Python {
		return nil, nil
	}
	return b.awake(ctx)
}

func (b *wakeBench) rateRows(runtime runtimes.Language, rate float64, beside backgroundCalls) []row {
	name := fmt.Sprintf("%d at once, %s%s", b.sleepers, builtIn(runtime).name, b.where())
	rows := []row{{name: name, measured: fmt.Sprintf("%.0f/s", rate)}}
	if b.kind != serve {
		bare := fewSleepers / b.barePods.Seconds()
		rows[0] = atLeast(name, rate/bare, fmt.Sprintf("%.0f/s against %.1f/s of bare pods", rate, bare), timesBarePods)
		const name = "  against tenon serve"
		if serve := b.notedRates()[runtime]; serve > 0 {
			rows = append(rows, atLeast(name, rate/serve, fmt.Sprintf("%.0f/s", serve), timesServe))
		} else {
			rows = append(rows, notMeasured(name, "it needs -serve-rates"))
		}
	}
	return append(rows, row{
		name: "  a warm neighbour's calls meanwhile",
		measured: fmt.Sprintf("%d of %d failed (p99 %s)",
			beside.failed, len(beside.calls), ms(beside.calls.percentile(99))),
		target: "none",
		met:    beside.failed == 0,
	})
}

func (b *wakeBench) noteRates(rates map[runtimes.Language]float64) error {
	if b.ratesFile == "" {
		return nil
	}
	encoded, err := json.Marshal(rates)
	return errors.Join(err, os.WriteFile(b.ratesFile, encoded, 0o644))
}

// notedRates returns nil if there are none.
func (b *wakeBench) notedRates() (rates map[runtimes.Language]float64) {
	encoded, _ := os.ReadFile(b.ratesFile)
	_ = json.Unmarshal(encoded, &rates)
	return rates
}

// awake wakes as many tenants again, beside those that are awake, and counts the requests that this causes.
func (b *wakeBench) awake(ctx context.Context) ([]row, error) {
	tenants, err := b.tenantsOn(ctx, workerPlan, b.sleepers)
	if err != nil {
		return nil, err
	}
	urls, err := b.deployToEach(ctx, tenants, runtimes.Python)
	if err := cmp.Or(err, b.awaitQuiet(ctx)); err != nil {
		return nil, err
	}
	memoryBefore, memoryErr := availableMemory()
	before, err := b.requestsOfStarts(ctx)
	if err := cmp.Or(memoryErr, err); err != nil {
		return nil, err
	}
	err = b.inWorkers(ctx, len(urls), func() error {
		_, err := callAtOnce(ctx, urls)
		return cmp.Or(err, b.awaitQuiet(ctx))
	})
	memory, memoryErr := availableMemory()
	after, requestsErr := b.requestsOfStarts(ctx)
	instances, instancesErr := b.metric(ctx, "tenon_instances")
	if err := cmp.Or(err, memoryErr, requestsErr, instancesErr); err != nil {
		return nil, err
	}
	awake, n := int(instances)-1, float64(len(urls)) // less the neighbour
	other := after.other - before.other
	return []row{
		{
			name:     "tenants awake on the node",
			measured: fmt.Sprintf("%d, at %.1f MiB each", awake, (memoryBefore-memory)/n/(1<<20)),
			target:   fmt.Sprint(2 * b.sleepers),
			met:      awake >= 2*b.sleepers,
		},
		{
			name:     "API requests for each start",
			measured: fmt.Sprintf("%.2f for its code, and %.2f others", (after.code-before.code)/n, other/n),
			target:   "no others",
			met:      other < n/100, // a worker that is added takes a few
		},
	}, nil
}

// undeploy deletes what deployToEach has made.
func (b *wakeBench) undeploy(ctx context.Context, tenants sleepingSet) error {
	return inParallel(ctx, len(tenants), writers, func(ctx context.Context, i int) (err error) {
		environment := &fissionv1.Environment{ObjectMeta: b.meta(tenants[i].Name, "env")}
		for _, obj := range append(functionObjects(b.meta(tenants[i].Name, "f")), client.Object(environment)) {
			err = cmp.Or(err, b.kube.Delete(ctx, obj))
		}
		return err
	})
}
