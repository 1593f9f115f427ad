package main

import (
	"errors"
	"io/fs"
	"syscall"

	"github.com/prometheus/procfs"
)

const errNoServerPID unmeasurable = "it needs -server-pid"

// ticksPerSecond is the unit of the CPU times in /proc.
const ticksPerSecond = 100

// processTree is a process and then all its descendants, at one moment.
type processTree []procfs.ProcStat

func readTree(root int) (processTree, error) {
	if root == 0 {
		return nil, errNoServerPID
	}
	all, err := procfs.AllProcs()
	if err != nil {
		return nil, err
	}
	var tree processTree
	children := map[int][]procfs.ProcStat{}
	for _, process := range all {
		stat, err := process.Stat()
		if err != nil { // it has ended
			continue
		}
		children[stat.PPID] = append(children[stat.PPID], stat)
		if stat.PID == root {
			tree = append(tree, stat)
		}
	}
	if len(tree) == 0 {
		return nil, errors.New("the process to measure does not run")
	}
	for i := 0; i < len(tree); i++ {
		tree = append(tree, children[tree[i].PID]...)
	}
	return tree, nil
}

// cpuSeconds returns the CPU time of the processes, and of the children that they have waited for.
func (t processTree) cpuSeconds() float64 {
	ticks := 0
	for _, stat := range t {
		ticks += int(stat.UTime+stat.STime) + stat.CUTime + stat.CSTime
	}
	return float64(ticks) / ticksPerSecond
}

// treeMemory is what a process tree holds.
type treeMemory struct {
	processes int
	// pss is the sum of the proportional set sizes, in bytes. Pages that processes share count once.
	pss float64
}

func readMemoryOf(root int) (treeMemory, error) {
	tree, err := readTree(root)
	if err != nil {
		return treeMemory{}, err
	}
	memory := treeMemory{processes: len(tree)}
	for _, stat := range tree {
		var sizes procfs.ProcSMapsRollup
		process, err := procfs.NewProc(stat.PID)
		if err == nil {
			sizes, err = process.ProcSMapsRollup()
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ESRCH) {
			return treeMemory{}, err
		}
		memory.pss += float64(sizes.Pss)
	}
	return memory, nil
}
