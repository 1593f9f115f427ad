package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
)

// coldStarts times first calls, each to a function and package never used before, with the pool full.
func (p *platform) coldStarts(ctx context.Context, target time.Duration) ([]row, error) {
	var rows []row
	for _, l := range []language{python(), nodeJS()} {
		took, err := p.coldStartsOf(ctx, l)
		if err := cmp.Or(err, p.cleanUp(ctx)); err != nil {
			return rows, err
		}
		rows = append(rows, row{
			"cold start from a pool, " + l.name, fmt.Sprintf("p50 %s (p90 %s)", ms(took.percentile(50)), ms(took.percentile(90))),
			"≤ " + ms(target), took.percentile(50) <= target,
		})
	}
	return rows, nil
}

func (p *platform) coldStartsOf(ctx context.Context, l language) (samples, error) {
	const pool = 2
	ns, err := p.tenant(ctx, l, pool)
	if err != nil {
		return nil, err
	}
	var took samples
	for i := range 40 {
		url, err := p.function(ctx, ns, l, fmt.Sprint("f", i), fissionv1.FunctionSpec{})
		if err := cmp.Or(err, p.awaitMetric(ctx, "tenon_pooled_instances", pool)); err != nil {
			return nil, err
		}
		time.Sleep(quiet)
		if err := took.time(func() error { return await200(ctx, url) }); err != nil {
			return nil, err
		}
	}
	return took, nil
}
