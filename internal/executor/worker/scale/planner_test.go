package scale

import (
	"fmt"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/tenon-faas/tenon/internal/executor/worker"
	"github.com/tenon-faas/tenon/test/testenv"
)

const idle = 100 * time.Second

// model is one Deployment with its ReplicaSet, its kubelets and a leader.
type model struct {
	now        time.Time
	planner    *planner
	deployment appsv1.Deployment
	group      worker.Group
	made       int
	// removed has the workers that the ReplicaSet has deleted, as they were then.
	removed []worker.Info
}

func newModel(bounds Bounds, workers ...worker.Info) *model {
	m := &model{now: time.Unix(1e9, 0), planner: &planner{bounds: bounds, idle: idle}, group: worker.Group{Functions: 1}}
	m.deployment.Spec.Replicas = new(int32(len(workers)))
	for _, w := range workers {
		m.add(w)
	}
	return m
}

func (m *model) add(w worker.Info) {
	w.UID = types.UID(fmt.Sprint(m.made))
	m.made++
	m.group.Workers = append(m.group.Workers, w)
}

func (m *model) newLeader() { m.planner = &planner{bounds: m.planner.bounds, idle: idle} }

func (m *model) plan() {
	next := m.planner.next(m.now, &m.deployment, m.group)
	if next.drain != nil {
		i := slices.IndexFunc(m.group.Workers, func(w worker.Info) bool { return w.UID == next.drain.UID })
		m.group.Workers[i].State = worker.Draining
	} else if next.replicas != replicasOf(&m.deployment) {
		m.deployment.Spec.Replicas = new(int32(next.replicas))
		m.deployment.Generation++
	}
}

// reconcile removes the pods that are not ready first, as a ReplicaSet does. Among equals it makes the worst choice.
func (m *model) reconcile() {
	m.deployment.Status.ObservedGeneration = m.deployment.Generation
	for len(m.group.Workers) < replicasOf(&m.deployment) {
		m.add(worker.Info{State: worker.Starting})
	}
	for len(m.group.Workers) > replicasOf(&m.deployment) {
		i := slices.IndexFunc(m.group.Workers, func(w worker.Info) bool { return !w.PodReady && w.State != worker.Draining })
		if i < 0 {
			i = max(0, slices.IndexFunc(m.group.Workers, func(w worker.Info) bool { return !w.PodReady }))
		}
		m.removed = append(m.removed, m.group.Workers[i])
		m.group.Workers = slices.Delete(m.group.Workers, i, i+1)
	}
}

func (m *model) probe() {
	for i := range m.group.Workers {
		w := &m.group.Workers[i]
		if w.State == worker.Starting {
			w.State, w.Status = worker.Ready, ready(0, 0).Status
		}
		w.PodReady = w.State == worker.Ready
	}
}

func (m *model) run(d time.Duration) {
	for end := m.now.Add(d); m.now.Before(end); m.now = m.now.Add(time.Second) {
		m.plan()
		m.reconcile()
		m.probe()
	}
}

// uids returns the workers that there are, in the order that they were made, from 0.
func (m *model) uids() (all string) {
	for _, w := range m.group.Workers {
		all += string(w.UID)
	}
	return all
}

func TestSpareWorkersGoSlowlyAndTheEmptiestFirst(t *testing.T) {
	m := newModel(Bounds{1, 10}, ready(30, 1), ready(2, 1), ready(9, 1))
	m.run(idle - time.Second)
	testenv.Equal(t, "before the idle time", m.uids(), "012")
	m.run(5 * time.Second)
	testenv.Equal(t, "just after it", m.uids(), "02")
	m.run(idle)
	testenv.Equal(t, "in the end", m.uids(), "0")

	m.group = worker.Group{Workers: []worker.Info{ready(0, 1)}}
	m.run(idle - time.Second)
	testenv.Equal(t, "replicas while the language may come back", replicasOf(&m.deployment), 1)
	m.run(5 * time.Second)
	testenv.Equal(t, "replicas of a language that nobody uses", replicasOf(&m.deployment), 0)
}

func TestAPeakOrANewLeaderStartsTheIdleTimeAgain(t *testing.T) {
	for name, interrupt := range map[string]func(*model){
		"a new leader": (*model).newLeader,
		"a peak": func(m *model) {
			m.group.Workers[0].Instances = 90
			m.plan()
			m.group.Workers[0].Instances = 1
		},
	} {
		m := newModel(Bounds{1, 10}, ready(1, 1), ready(0, 0))
		m.run(idle - time.Second)
		interrupt(m)
		m.run(idle - time.Second)
		testenv.Equal(t, name, m.uids(), "01")
	}
}

func TestARollOutLetsWorkersBeAddedButNotRemoved(t *testing.T) {
	m := newModel(Bounds{1, 10}, ready(1, 1), ready(0, 0))
	m.deployment.Status = appsv1.DeploymentStatus{Replicas: 3, UpdatedReplicas: 1}
	m.run(3 * idle)
	testenv.Equal(t, "the workers", m.uids(), "01")
	m.group.Workers[0].Instances, m.group.Workers[1].Instances = 90, 90
	m.run(time.Second)
	testenv.Equal(t, "under load", m.uids(), "012")
}

func TestAWorkerThatWasLeftDrainingIsReplaced(t *testing.T) {
	left := in(worker.Draining, ready(0, 0))
	for name, tt := range map[string]struct {
		m    *model
		want string
	}{
		"with room for another": {newModel(Bounds{1, 10}, left), "1"},
		"at the bound":          {newModel(Bounds{1, 1}, left), "1"},
		"beside one that fails": {newModel(Bounds{2, 2}, left, worker.Info{State: worker.Failing}), "23"},
	} {
		tt.m.run(10 * time.Second)
		testenv.Equal(t, name, tt.m.uids(), tt.want)
	}
}

func TestAnyOrderOfEventsEndsWithTheWorkersThatAreNeeded(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		bounds := Bounds{Min: rapid.IntRange(0, 2).Draw(t, "min"), Max: rapid.IntRange(2, 5).Draw(t, "max")}
		m := newModel(bounds, ready(0, 0))
		t.Repeat(map[string]func(*rapid.T){
			"plan":       func(*rapid.T) { m.plan() },
			"reconcile":  func(*rapid.T) { m.reconcile() },
			"probe":      func(*rapid.T) { m.probe() },
			"wait":       func(*rapid.T) { m.now = m.now.Add(idle) },
			"new leader": func(*rapid.T) { m.newLeader() },
			"demand": func(t *rapid.T) {
				m.group.Functions = rapid.IntRange(0, 1).Draw(t, "functions")
				m.group.Waiting = rapid.SampledFrom([]int{0, 0, 1, 300}).Draw(t, "waiting")
				for i := range m.group.Workers {
					m.group.Workers[i].Instances = rapid.SampledFrom([]int{0, 0, 10, 100}).Draw(t, "instances")
				}
			},
			"": func(t *rapid.T) {
				if replicas := replicasOf(&m.deployment); replicas > bounds.Max {
					t.Fatalf("there are %d replicas", replicas)
				}
			},
		})
		m.group.Waiting = 0
		m.run(6 * idle)
		want := bounds.needed(m.group)
		if pods := countPods(m.group); pods != (podCounts{ready: want}) || replicasOf(&m.deployment) != want {
			t.Fatalf("it ends with %d replicas and %+v, want %d", replicasOf(&m.deployment), pods, want)
		}
	})
}

func TestOnlyDrainedWorkersAreRemoved(t *testing.T) {
	m := newModel(Bounds{0, 10}, ready(5, 1), ready(4, 1), ready(0, 0), ready(7, 1))
	m.run(3 * idle)
	testenv.Equal(t, "the workers", m.uids(), "3")
	for _, w := range m.removed {
		testenv.Equal(t, "the state of "+string(w.UID), w.State, worker.Draining)
	}
}
