package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/prometheus/procfs"

	"github.com/tenon-faas/tenon/internal/instance/runtimes"
)

const (
	residentGiB, residentCPUPercent = 8, 2
	// resumeTarget is how much longer a call to a paused instance may take than one to a running instance.
	resumeTarget = time.Millisecond
	// pauseWait is somewhat more than the plan standard lets an instance run after its last call.
	pauseWait = 7 * time.Second
	// idleWindow is how long the CPU time of idle instances is added up.
	idleWindow = 10 * time.Second
	// resumed is how many of the instances are called again.
	resumed = 100
)

// residents measures many Python instances that are warm and idle.
func (b *instanceBench) residents(ctx context.Context) ([]row, error) {
	functions, err := b.newFleet(ctx, runtimes.Python, b.resident)
	if err != nil {
		return nil, err
	}
	availableBefore, err := availableMemory()
	if err != nil {
		return nil, err
	}
	rate, err := functions.callEach(ctx)
	if err != nil {
		return nil, err
	}
	progress("started %d instances, %.0f a second", len(functions), rate)
	time.Sleep(pauseWait)
	percent, serverPercent, cpuErr := b.idleCPUPercent()
	memory, memoryErr := b.memoryWith(len(functions))
	available, err := availableMemory()
	if err := cmp.Or(cpuErr, memoryErr, err); err != nil {
		return nil, err
	}
	paused, running, err := b.timeResumes(ctx, functions[:min(resumed, len(functions))])
	if err != nil {
		return nil, err
	}
	const gib = 1 << 30
	pss, taken := memory.pss/gib, (availableBefore-available)/gib
	name := fmt.Sprintf("%d warm Python instances: ", len(functions))
	return []row{
		{
			name:     name + "memory",
			measured: fmt.Sprintf("%.2f GiB with the server; the machine has %.2f GiB less available", pss, taken),
			target:   fmt.Sprintf("< %d GiB", residentGiB),
			met:      max(pss, taken) < residentGiB,
		},
		{
			name:     name + "idle CPU",
			measured: fmt.Sprintf("%.1f%% of a core, of which the server takes %.1f%%", percent, serverPercent),
			target:   fmt.Sprintf("< %d%%", residentCPUPercent),
			met:      percent < residentCPUPercent,
		},
		{
			name:     name + "a call to a paused one",
			measured: fmt.Sprintf("p50 %s against %s to a running one", ms(paused), ms(running)),
			target:   "≤ " + ms(resumeTarget) + " more",
			met:      paused-running <= resumeTarget,
		},
	}, nil
}

// idleCPUPercent returns the share of one core that the server and its descendants use in the next idleWindow,
// and the share of the server alone.
func (b *instanceBench) idleCPUPercent() (all, server float64, err error) {
	began := time.Now()
	before, err := readTree(b.serverPID)
	if err != nil {
		return 0, 0, err
	}
	time.Sleep(time.Until(began.Add(idleWindow)))
	after, err := readTree(b.serverPID)
	if err != nil {
		return 0, 0, err
	}
	percent := func(before, after processTree) float64 {
		return 100 * (after.cpuSeconds() - before.cpuSeconds()) / idleWindow.Seconds()
	}
	return percent(before, after), percent(before[:1], after[:1]), nil
}

// timeResumes calls each paused function, and then each again while it still runs. It returns the two medians.
func (p *platform) timeResumes(ctx context.Context, functions fleet) (paused, running time.Duration, err error) {
	const coldStarts = "tenon_cold_start_seconds_count"
	before, err := p.metric(ctx, coldStarts)
	var passes [2]samples
	for pass := range passes {
		for i := 0; i < len(functions) && err == nil; i++ {
			time.Sleep(probePause)
			err = passes[pass].time(func() error { return sayHello(ctx, http.DefaultClient, functions[i]) })
		}
	}
	after, afterErr := p.metric(ctx, coldStarts)
	if err := cmp.Or(err, afterErr); err != nil {
		return 0, 0, err
	}
	if after > before {
		return 0, 0, fmt.Errorf("%v of %d instances had not stayed warm", after-before, len(functions))
	}
	return passes[0].percentile(50), passes[1].percentile(50), nil
}

// availableMemory returns the machine's, in bytes. Unlike a PSS, it reflects what the kernel holds for a process.
func availableMemory() (float64, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return 0, err
	}
	info, err := proc.Meminfo()
	if err != nil || info.MemAvailableBytes == nil {
		return 0, cmp.Or(err, errors.New("/proc/meminfo has no MemAvailable"))
	}
	return float64(*info.MemAvailableBytes), nil
}
