package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
)

const (
	neighbourTarget = 3
	// neighbourTime is how long the neighbour is timed alone, and beside the spinning processes.
	neighbourTime = 4 * time.Second
	spinners      = 12
	// spinningFunction uses all the CPU that it gets, until the time in its query.
	spinningFunction = `module.exports = async ({ request }) => {
	const until = Number(request.query.until ?? 0);
	while (Date.now() < until);
	return { status: 200, body: "hello" };
};`
)

// besideStarts times a tenant's calls while another tenant asks for many cold starts at once.
func (b *instanceBench) besideStarts(ctx context.Context) ([]row, error) {
	_, cold, err := b.loudTenant(ctx, b.functions)
	if err != nil {
		return nil, err
	}
	if err := awaitRoute(ctx, cold[len(cold)-1]); err != nil {
		return nil, err
	}
	what := fmt.Sprintf("%d cold starts", len(cold))
	return b.neighbourBeside(ctx, what, func(ctx context.Context) error { return callAll(ctx, cold) })
}

// besideSpinners times a tenant's calls while each of another tenant's instances spins in a call.
func (b *instanceBench) besideSpinners(ctx context.Context) ([]row, error) {
	loud, err := b.busyTenant(ctx, "bench-loud")
	if err != nil {
		return nil, err
	}
	l := nodeJS()
	l.code = spinningFunction
	urls := make([]string, spinners)
	err = inParallel(ctx, spinners, fleetCallers, func(ctx context.Context, i int) (err error) {
		name := fmt.Sprint("spin", i)
		urls[i], err = b.function(ctx, namespaceNamed(loud.namespace), l, name, fissionv1.FunctionSpec{Concurrency: 1})
		if err != nil {
			return err
		}
		return await200(ctx, urls[i])
	})
	if err != nil {
		return nil, err
	}
	return b.neighbourBeside(ctx, fmt.Sprintf("%d spinning processes", spinners), func(ctx context.Context) error {
		query := fmt.Sprint("?until=", time.Now().Add(neighbourTime).UnixMilli())
		return inParallel(ctx, spinners, spinners, func(ctx context.Context, i int) error {
			return sayHello(ctx, http.DefaultClient, urls[i]+query)
		})
	})
}

// neighbourBeside compares a new tenant's p99 alone with its p99 for as long as load runs.
func (p *platform) neighbourBeside(ctx context.Context, what string, load func(context.Context) error) ([]row, error) {
	calm, err := p.busyTenant(ctx, "")
	if err != nil {
		return nil, err
	}
	if _, err := callsPerSecond(ctx, calm.url, time.Second); err != nil { // warms up the JIT
		return nil, err
	}
	alone, _, aloneErr := probe(ctx, calm.url, "", neighbourTime, nothing)
	beside, _, err := probe(ctx, calm.url, "", time.Second, load)
	if err := cmp.Or(aloneErr, err); err != nil {
		return nil, err
	}
	quiet, loaded := alone.percentile(99), beside.percentile(99)
	detail := fmt.Sprintf("%s against %s alone; p50 %s, of %d calls",
		ms(loaded), ms(quiet), ms(beside.percentile(50)), len(beside))
	return []row{atMost("a neighbour's p99 beside "+what, float64(loaded)/float64(quiet), detail, neighbourTarget)}, nil
}
