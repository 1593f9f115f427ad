package main

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
)

// cpuByProgram is CPU time in seconds, by the name of the program that used it.
type cpuByProgram map[string]float64

// readCPUByProgram reads this machine's processes, which tells of a cluster only if that runs here. The benchmark's
// own children that have ended count as wrk.
func readCPUByProgram() cpuByProgram {
	cpu := cpuByProgram{}
	all, _ := procfs.AllProcs() // with no /proc there is nothing to report
	for _, process := range all {
		stat, err := process.Stat()
		if err != nil { // it has ended
			continue
		}
		name := stat.Comm
		switch command, _ := process.CmdLine(); {
		case len(command) == 0:
			name = "kernel"
		case name == "tenon" && len(command) > 1:
			name = command[1] // the role
		}
		cpu[name] += float64(stat.UTime+stat.STime) / ticksPerSecond
		if stat.PID == os.Getpid() {
			cpu["wrk"] += float64(stat.CUTime+stat.CSTime) / ticksPerSecond
		}
	}
	return cpu
}

// since returns the time used since an earlier reading. It is too low for a program of which a process has ended.
func (c cpuByProgram) since(earlier cpuByProgram) cpuByProgram {
	used := cpuByProgram{}
	for name, seconds := range c {
		used[name] = max(0, seconds-earlier[name])
	}
	return used
}

func (c cpuByProgram) plus(other cpuByProgram) cpuByProgram {
	sum := maps.Clone(other)
	for name, seconds := range c {
		sum[name] += seconds
	}
	return sum
}

// per states the time for each of a number of calls: in all, and for each program that took a hundredth of that.
func (c cpuByProgram) per(calls float64) string {
	total := 0.0
	for _, seconds := range c {
		total += seconds
	}
	var shares []string
	largestFirst := func(a, b string) int { return cmp.Compare(c[b], c[a]) }
	for _, name := range slices.SortedFunc(maps.Keys(c), largestFirst) {
		if c[name] > total/100 {
			shares = append(shares, fmt.Sprintf("%s %.0f", name, 1e6*c[name]/calls))
		}
	}
	return fmt.Sprintf("%.0f µs: %s", 1e6*total/calls, strings.Join(shares, ", "))
}
