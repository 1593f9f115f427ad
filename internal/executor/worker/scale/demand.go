package scale

import (
	"math"

	"github.com/tenon-faas/tenon/internal/executor/worker"
)

const (
	// targetLoad is how full the workers may be on average. The rest takes a burst while another worker starts.
	targetLoad = 0.7
	// busyLoad is the load from which a worker may be the reason that a start waits. Below it, the worker has most
	// likely just become ready, and the starts are on their way into it.
	busyLoad = 0.25
)

// load returns how full a worker is, from 0 to about 1, by whichever of its instances and its memory runs out first.
func load(w worker.Info) float64 {
	if instances(w) == 0 {
		return 0
	}
	return max(share(int64(instances(w)), int64(w.Status.MaxInstances)), share(w.Status.Memory, w.Status.MaxMemory))
}

func instances(w worker.Info) int { return max(w.Instances, w.Status.Instances) }

func share(used, limit int64) float64 {
	if limit <= 0 {
		return 0
	}
	return float64(used) / float64(limit)
}

// isLost reports whether a worker that has run well no longer answers. If its node has died, its pod counts as a
// replica for minutes more. A worker that never ran is different: another one would most likely fail too.
func isLost(w worker.Info) bool {
	return w.State == worker.Failing && !w.Deleting && w.Status.MaxInstances > 0 && w.Status.Problem == ""
}

// demand returns how many workers a group calls for, whatever the bounds.
func demand(group worker.Group) int {
	var total, busyTotal float64
	var busy, busyInstances, lost int
	for _, w := range group.Workers {
		if isLost(w) {
			lost++
		}
		if w.State != worker.Ready {
			continue
		}
		total += load(w)
		if load(w) >= busyLoad {
			busy++
			busyTotal += load(w)
			busyInstances += instances(w)
		}
	}
	if busy > 0 {
		// A start that waits is taken to be like the instances that fill the workers.
		total += float64(group.Waiting) * busyTotal / float64(busyInstances)
	}
	workers := int(math.Ceil(total / targetLoad))
	if group.Waiting > 0 {
		workers = max(workers, busy+1)
	}
	return workers + lost
}

// Bounds limit the number of workers of each language. Min holds only for a language that is in use.
type Bounds struct{ Min, Max int }

// needed returns how many workers a group should have.
func (b Bounds) needed(group worker.Group) int {
	workers := demand(group)
	if group.Functions > 0 {
		workers = max(workers, b.Min)
	}
	return min(workers, b.Max)
}
