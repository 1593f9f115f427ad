package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
)

const (
	warmTarget = 0.5
	warmRounds = 5
	warmTurn   = 4 * time.Second
)

// warmCalls takes turns between the router and nginx, each in front of one instance of one function.
func (p *platform) warmCalls(ctx context.Context) ([]row, error) {
	ns, err := p.tenant(ctx, nodeJS(), 0)
	if err != nil {
		return nil, err
	}
	routerURL, err := p.function(ctx, ns, nodeJS(), "f", fissionv1.FunctionSpec{RequestsPerPod: 100, Concurrency: 1})
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "tenon-bench")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	nginxURL, stop, err := startBehindNginx(ctx, dir, nodeJS())
	if err != nil {
		return nil, err
	}
	defer stop()
	if err := await200(ctx, routerURL); err != nil {
		return nil, err
	}

	var ours, theirs, ratios []float64
	for round := range 1 + warmRounds {
		router, routerErr := callsPerSecond(ctx, routerURL, warmTurn)
		nginx, nginxErr := callsPerSecond(ctx, nginxURL, warmTurn)
		if err := cmp.Or(routerErr, nginxErr); err != nil {
			return nil, err
		}
		if round > 0 { // the first warms up the JIT
			ours, theirs, ratios = append(ours, router), append(theirs, nginx), append(ratios, router/nginx)
		}
	}
	return []row{{
		"warm calls, 16 connections", fmt.Sprintf("%.2f × nginx (%.0f/s against %.0f/s)", median(ratios), median(ours), median(theirs)),
		fmt.Sprintf("≥ %.2f × nginx", warmTarget), median(ratios) >= warmTarget,
	}}, nil
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

var (
	wrkRate     = regexp.MustCompile(`Requests/sec:\s+([\d.]+)`)
	wrkFailures = regexp.MustCompile(`Non-2xx.*|Socket errors.*`)
)

func callsPerSecond(ctx context.Context, url string, lasting time.Duration, flags ...string) (float64, error) {
	flags = append(flags, "--threads", "1", "--connections", "16", "--duration", lasting.String(), url)
	out, err := exec.CommandContext(ctx, "wrk", flags...).CombinedOutput()
	if err != nil {
		return 0, fmt.Errorf("%w %s", err, out)
	}
	rate := wrkRate.FindSubmatch(out)
	if rate == nil || wrkFailures.Match(out) {
		return 0, fmt.Errorf("calls to %s failed:\n%s", url, out)
	}
	return strconv.ParseFloat(string(rate[1]), 64)
}
