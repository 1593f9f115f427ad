package scale

import (
	"testing"

	"github.com/tenon-faas/tenon/internal/executor/worker"
	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
	"github.com/tenon-faas/tenon/test/testenv"
)

// ready returns a worker that has room for 100 instances and 100 bytes.
func ready(instances int, memory int64) worker.Info {
	return worker.Info{
		State: worker.Ready, PodReady: true, Instances: instances,
		Status: wire.Status{Instances: instances, MaxInstances: 100, Memory: memory, MaxMemory: 100},
	}
}

func in(state worker.State, w worker.Info) worker.Info {
	w.State = state
	return w
}

func TestHowManyWorkersAreNeeded(t *testing.T) {
	workers := func(all ...worker.Info) []worker.Info { return all }
	cannotIsolate := in(worker.Failing, ready(0, 0))
	cannotIsolate.Status.Problem = "no user namespaces"
	for name, tt := range map[string]struct {
		group worker.Group
		min   int
		want  int
	}{
		"a language that nobody uses":       {worker.Group{Workers: workers(ready(0, 5))}, 2, 0},
		"its last instances":                {worker.Group{Workers: workers(ready(1, 5))}, 2, 1},
		"a language in use":                 {worker.Group{Functions: 1}, 2, 2},
		"asleep, with no minimum":           {worker.Group{Functions: 1, Workers: workers(ready(0, 5))}, 0, 0},
		"the first start":                   {worker.Group{Waiting: 900}, 0, 1},
		"within the headroom":               {worker.Group{Workers: workers(ready(69, 69))}, 0, 1},
		"past it by count":                  {worker.Group{Workers: workers(ready(71, 1))}, 0, 2},
		"past it by memory":                 {worker.Group{Workers: workers(ready(2, 71))}, 0, 2},
		"one is full, and one has room":     {worker.Group{Workers: workers(ready(100, 9), ready(30, 9))}, 0, 2},
		"a large start fits nowhere":        {worker.Group{Waiting: 1, Workers: workers(ready(30, 55))}, 0, 2},
		"a burst":                           {worker.Group{Waiting: 200, Workers: workers(ready(100, 9))}, 0, 5},
		"a burst beyond the bound":          {worker.Group{Waiting: 9000, Workers: workers(ready(100, 9))}, 0, 10},
		"starts that are about to move in":  {worker.Group{Waiting: 40, Workers: workers(ready(1, 5))}, 0, 1},
		"a worker that is lost":             {worker.Group{Waiting: 1, Workers: workers(in(worker.Failing, ready(9, 9)))}, 1, 2},
		"a worker that cannot isolate":      {worker.Group{Waiting: 1, Workers: workers(cannotIsolate)}, 1, 1},
		"a worker that cannot be scheduled": {worker.Group{Waiting: 1, Workers: workers(worker.Info{State: worker.Failing})}, 1, 1},
		"a handover counts once":            {worker.Group{Workers: workers(in(worker.Draining, ready(60, 9)), ready(60, 9))}, 0, 1},
	} {
		testenv.Equal(t, name, Bounds{Min: tt.min, Max: 10}.needed(tt.group), tt.want)
	}
}
