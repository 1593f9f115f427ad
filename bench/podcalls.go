package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
)

// Fission v1.27's best figures on a two-core machine, for a run that has no Fission to compare with.
const (
	fissionColdStart = 175 * time.Millisecond
	fissionRate      = 2382
)

// timesFission is the target for the rate of warm calls, as a multiple of Fission's.
const timesFission = 3

// warmCallsInPods calls one instance of one function as fast as it answers.
func warmCallsInPods(ctx context.Context, c comparison) ([]row, error) {
	var pod corev1.Pod
	var requests float64
	ours, theirs, err := alternate(ctx, c, warmRounds,
		func(p *platform, ctx context.Context) (_ sampler[float64], err error) {
			var url string
			if p.kind == foreign {
				url, err = p.warmDeployment(ctx)
			} else {
				url, pod, err = p.warmFunction(ctx)
			}
			if err != nil {
				return nil, err
			}
			measure := func() (float64, error) { return callsPerSecond(ctx, url, warmRoundTime) }
			if _, err = measure(); err == nil && p.kind == release { // the first run warms up the JIT
				requests, err = p.apiRequests(ctx)
			}
			return measure, err
		})
	if err != nil {
		return nil, err
	}
	label := "warm calls, 16 connections" + c.ours.where()
	if c.ours.kind == foreign && c.fission == nil { // the platform may be Fission itself
		return []row{{name: label, measured: fmt.Sprintf("%.0f/s", median(ours))}}, nil
	}
	rows := []row{rateRow(label, ours, theirs)}
	if c.ours.kind == foreign {
		return rows, nil
	}
	if c.fission == nil || c.fission.apiURL != c.ours.apiURL { // otherwise Fission's requests would count
		after, err := c.ours.apiRequests(ctx)
		if err != nil {
			return rows, err
		}
		rows = append(rows, row{"API requests meanwhile", fmt.Sprint(after - requests), "none", after == requests})
	}
	const name = "the agent's resident memory, at its peak"
	peak, err := agentMemory(pod)
	if err != nil {
		return append(rows, notMeasured(name, err.Error())), nil
	}
	return append(rows, row{name, fmt.Sprintf("%.1f MiB", peak), "≤ 12 MiB", peak <= 12}), nil
}

// rateRow reports the median of the rounds' ratios. If theirs is empty, it compares with a
// recorded figure, and says so.
func rateRow(name string, ours, theirs []float64) row {
	ratio := median(ours) / fissionRate
	against := fmt.Sprintf("a recorded %d/s, not of this run", fissionRate)
	if len(theirs) > 0 {
		ratio = medianRatio(ours, theirs)
		against = fmt.Sprintf("%.0f/s", median(theirs))
	}
	return row{
		name:     name,
		measured: fmt.Sprintf("%.2f × Fission (%.0f/s against %s)", ratio, median(ours), against),
		target:   fmt.Sprintf("≥ %d × Fission", timesFission),
		met:      ratio >= timesFission,
	}
}

// medianRatio returns the median of the ratios of two rates that were measured in the same rounds.
func medianRatio(ours, theirs []float64) float64 {
	ratios := make([]float64, len(ours))
	for i := range ours {
		ratios[i] = ours[i] / theirs[i]
	}
	return median(ratios)
}

// warmDeployment sets up Fission's fastest case: under newdeploy, its router asks the executor for nothing.
func (p *platform) warmDeployment(ctx context.Context) (string, error) {
	ns, err := p.tenant(ctx, nodeJS(), 0)
	if err != nil {
		return "", err
	}
	url, err := p.function(ctx, ns, nodeJS(), "f", fissionv1.FunctionSpec{
		InvokeStrategy: deployment(1),
		RequestsPerPod: 100,
	})
	return url, cmp.Or(err, await200(ctx, url))
}

// apiRequests counts all clients' requests, except watches, for the objects that a call could depend on.
func (p *platform) apiRequests(ctx context.Context) (float64, error) {
	series := regexp.MustCompile(`(group="fission\.io"|resource="(pods|secrets|configmaps|events)")` +
		`.*verb="(GET|LIST|POST|PUT|PATCH|DELETE)"`)
	return sumMetric(ctx, p.api, p.apiURL, "apiserver_request_total", series.MatchString)
}

// agentMemory returns the agent's peak resident memory in MiB. It reads /proc, so the pod's node must be this machine.
func agentMemory(pod corev1.Pod) (float64, error) {
	statuses := pod.Status.ContainerStatuses
	agent := slices.IndexFunc(statuses, func(c corev1.ContainerStatus) bool { return c.Name == "fetcher" })
	_, container, _ := strings.Cut(statuses[agent].ContainerID, "://")
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range processes {
		cgroup, _ := os.ReadFile(dir + "/cgroup")
		status, _ := os.ReadFile(dir + "/status")
		peak := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status)
		if peak != nil && container != "" && strings.Contains(string(cgroup), container) {
			kilobytes, err := strconv.ParseFloat(string(peak[1]), 64)
			return kilobytes / 1024, err
		}
	}
	return 0, errors.New("the agent's process is not on this machine")
}
