package main

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
)

const (
	warmTarget    = 0.65
	latencyTarget = 1.5
	warmRounds    = 5
	warmRoundTime = 4 * time.Second
	// The machine's speed drifts within seconds, so the proxies are measured alternately, in many short rounds.
	proxyRounds = 21
)

// warmCalls alternates between the router and nginx, each in front of one instance of one function.
func (p *platform) warmCalls(ctx context.Context) ([]row, error) {
	ns, err := p.tenant(ctx, nodeJS(), 0)
	if err != nil {
		return nil, err
	}
	routerURL, err := p.function(ctx, ns, nodeJS(), "f", fissionv1.FunctionSpec{RequestsPerPod: 100, Concurrency: 1})
	if err != nil {
		return nil, err
	}
	dir, err := sharedTempDir()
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

	urls := []string{nginxURL, routerURL, nginxURL + "/contract"}
	for _, kind := range []string{"http", "bytes"} {
		floor, stop, err := startFloor(kind, functionSocket(dir))
		if err != nil {
			return nil, err
		}
		defer stop()
		urls = append(urls, floor)
	}

	rates, ratios, err := measureRates(ctx, urls, proxyRounds)
	if err != nil {
		return nil, err
	}
	added, err := addedLatencies(functionSocket(dir), urls)
	if err != nil {
		return nil, err
	}
	rate := func(i int) string {
		return fmt.Sprintf("%.2f × nginx (%.0f/s against %.0f/s)", ratios[i], rates[i], rates[0])
	}
	delay := func(i int) string {
		return fmt.Sprintf("%.2f × nginx's (%.0f µs against %.0f µs)", added[i]/added[0], added[i], added[0])
	}
	rows := []row{
		{"warm calls, 16 connections", rate(1), fmt.Sprintf("≥ %.2f × nginx", warmTarget), ratios[1] >= warmTarget},
		{
			name:     "warm call's added p50",
			measured: delay(1),
			target:   fmt.Sprintf("≤ %.1f × nginx's", latencyTarget),
			met:      added[1] <= latencyTarget*added[0],
		},
	}
	for i, name := range []string{
		"nginx adding Fission's headers", "the least proxy on http.Server", "the least proxy in Go",
	} {
		rows = append(rows, row{name: "  for scale: " + name, measured: rate(2+i) + "; added p50 " + delay(2+i)})
	}
	return rows, nil
}

// measureRates returns each URL's median rate, and the median of its ratio to the first URL's rate in the same round.
func measureRates(ctx context.Context, urls []string, rounds int) (rates, ratios []float64, err error) {
	allRates := make([][]float64, len(urls))
	allRatios := make([][]float64, len(urls))
	for round := range 1 + rounds {
		for i, url := range urls {
			rate, err := callsPerSecond(ctx, url, time.Second)
			if err != nil {
				return nil, nil, err
			}
			allRates[i] = append(allRates[i], rate)
			allRatios[i] = append(allRatios[i], rate/allRates[0][round])
		}
	}
	for i := range urls { // the first round warms up the JIT
		rates = append(rates, median(allRates[i][1:]))
		ratios = append(ratios, median(allRatios[i][1:]))
	}
	return rates, ratios, nil
}

// addedLatencies returns, in microseconds, each URL's median time on one connection, less that of the function itself.
func addedLatencies(socket string, urls []string) ([]float64, error) {
	direct, err := dialFixed("unix", socket, "/", nil)
	if err != nil {
		return nil, err
	}
	defer direct.Close()
	conns := []*fixedCall{direct}
	for _, text := range urls {
		u, err := url.Parse(text)
		if err != nil {
			return nil, err
		}
		conn, err := dialFixed("tcp", u.Host, u.RequestURI(), nil)
		if err != nil {
			return nil, err
		}
		defer conn.Close()
		conns = append(conns, conn)
	}
	times := make([][]float64, len(conns))
	for range 50 {
		for i, conn := range conns {
			for range 200 {
				began := time.Now()
				if _, err := conn.call(); err != nil {
					return nil, err
				}
				times[i] = append(times[i], float64(time.Since(began))/float64(time.Microsecond))
			}
		}
	}
	var added []float64
	for _, through := range times[1:] {
		added = append(added, median(through)-median(times[0]))
	}
	return added, nil
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

var (
	wrkRate     = regexp.MustCompile(`Requests/sec:\s+([\d.]+)`)
	wrkFailures = regexp.MustCompile(`Non-2xx.*|Socket errors.*`)
)

func callsPerSecond(ctx context.Context, url string, duration time.Duration, flags ...string) (float64, error) {
	flags = append(flags, "--threads", "1", "--connections", "16", "--duration", duration.String(), url)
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
