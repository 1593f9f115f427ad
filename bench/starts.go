package main

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/tenon-faas/tenon/internal/instance/runtimes"
)

// settleTime is the time after a burst in which standby instances hand over, and pools go back to sleep.
const settleTime = 1500 * time.Millisecond

// startCase is an interpreted language, with the targets of its cold starts.
type startCase struct {
	runtime runtimes.Language
	// bare starts the interpreter, and runs nothing.
	bare []string
	// rateTarget is a ratio to the rate of bare. memoryTarget is in MiB.
	rateTarget, memoryTarget float64
}

func startCases() []startCase {
	return []startCase{
		{runtimes.Python, []string{"python3", "-c", "pass"}, 1, 3},
		{runtimes.Ruby, []string{"ruby", "-e", "1"}, 3, 4},
		{runtimes.NodeJS, []string{"node", "-e", "0"}, 0.55, 7},
		{runtimes.PHP, []string{"php", "-n", "-r", "1;"}, 0.4, 5},
	}
}

// starts compares the first calls of many functions with as many starts of the bare interpreter.
func (b *instanceBench) starts(ctx context.Context, c startCase) ([]row, error) {
	interpreter, err := findInterpreter(ctx, c.bare[0])
	if err != nil {
		return nil, err
	}
	bare, err := rateOf(ctx, b.functions, func(ctx context.Context, _ int) error {
		cmd := exec.CommandContext(ctx, interpreter, c.bare[1:]...)
		cmd.Env = []string{}
		return cmd.Run()
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", interpreter, err)
	}
	cost, err := b.startFleet(ctx, c.runtime)
	if err != nil {
		return nil, err
	}
	name := builtIn(c.runtime).name
	rates := fmt.Sprintf("%.0f/s against %.0f/s of %s", cost.rate, bare, strings.Join(c.bare, " "))
	memory := cost.memoryRow(name)
	memory.target = fmt.Sprintf("≤ %v MiB", c.memoryTarget)
	memory.met = cost.mibEach <= c.memoryTarget
	return []row{atLeast("first calls, "+name, cost.rate/bare, rates, c.rateTarget), memory}, nil
}

// goStarts compares the first calls of Go with those of Python, since Go has no interpreter.
func (b *instanceBench) goStarts(ctx context.Context) ([]row, error) {
	if b.pythonStarts == 0 {
		_, err := b.startFleet(ctx, runtimes.Python)
		if err := cmp.Or(err, b.cleanUp(ctx)); err != nil {
			return nil, err
		}
	}
	cost, err := b.startFleet(ctx, runtimes.Go)
	if err != nil {
		return nil, err
	}
	rates := fmt.Sprintf("%.0f/s against %.0f/s of Python functions", cost.rate, b.pythonStarts)
	return []row{atLeast("first calls, Go", cost.rate/b.pythonStarts, rates, 1), cost.memoryRow("Go")}, nil
}

// findInterpreter returns the path of an interpreter. For Python it is the program itself, and not the wrapper that
// a version manager puts on the PATH.
func findInterpreter(ctx context.Context, name string) (string, error) {
	path, err := exec.LookPath(name)
	if err != nil {
		return "", unmeasurable("it needs " + name)
	}
	if name != "python3" {
		return path, nil
	}
	out, err := exec.CommandContext(ctx, path, "-c", "import sys; print(sys.executable)").Output()
	return strings.TrimSpace(string(out)), err
}

// startCost is what a burst of cold starts took.
type startCost struct {
	// rate is in first calls a second.
	rate    float64
	mibEach float64
}

func (c startCost) memoryRow(language string) row {
	return row{name: "memory for each instance, " + language, measured: fmt.Sprintf("%.1f MiB", c.mibEach)}
}

func (b *instanceBench) startFleet(ctx context.Context, runtime runtimes.Language) (cost startCost, err error) {
	const cpuSeconds = "process_cpu_seconds_total"
	functions, err := b.newFleet(ctx, runtime, b.functions)
	if err != nil {
		return cost, err
	}
	before, memoryErr := readMemoryOf(b.serverPID)
	cpuBefore, err := b.metric(ctx, cpuSeconds)
	if err := cmp.Or(memoryErr, err); err != nil {
		return cost, err
	}
	if cost.rate, err = functions.callEach(ctx); err != nil {
		return cost, err
	}
	cpuAfter, cpuErr := b.metric(ctx, cpuSeconds)
	time.Sleep(settleTime)
	after, err := b.memoryWith(len(functions))
	if err := cmp.Or(cpuErr, err); err != nil {
		return cost, err
	}
	n := float64(len(functions))
	cost.mibEach = (after.pss - before.pss) / n / (1 << 20)
	cpuEach := time.Duration((cpuAfter - cpuBefore) / n * float64(time.Second))
	progress("each start took %s of the server's own CPU", ms(cpuEach))
	if runtime == runtimes.Python {
		b.pythonStarts = cost.rate
	}
	return cost, nil
}

// memoryWith reads the memory of the server and its descendants. It fails if those are too few to include the given
// number of instances, since the figure would then be too low.
func (b *instanceBench) memoryWith(instances int) (treeMemory, error) {
	memory, err := readMemoryOf(b.serverPID)
	if err == nil && memory.processes <= instances {
		err = fmt.Errorf("%d instances should run, but the server has %d descendants", instances, memory.processes-1)
	}
	return memory, err
}
