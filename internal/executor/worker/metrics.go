package worker

import "github.com/prometheus/client_golang/prometheus"

// collector turns a snapshot into metrics. They name no worker, so the number of their series is fixed.
type collector struct {
	fleet                                    *Fleet
	workers, waiting, fallbacks              *prometheus.Desc
	instances, paused, instanceLimit, memory *prometheus.Desc
	memoryLimit                              *prometheus.Desc
}

func newCollector(f *Fleet) *collector {
	describe := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc(name, help, append([]string{"language"}, labels...), nil)
	}
	return &collector{
		fleet:         f,
		workers:       describe("tenon_workers", "Workers that are starting, ready, draining or failing.", "state"),
		waiting:       describe("tenon_workers_waiting_starts", "Starts that wait for a worker with room."),
		fallbacks:     describe("tenon_workers_fallbacks_total", "Starts that no worker took, and that needed a pod."),
		instances:     describe("tenon_workers_instances", "Instances in workers."),
		paused:        describe("tenon_workers_paused_instances", "Instances in workers that are paused."),
		instanceLimit: describe("tenon_workers_instances_limit", "The most instances that the ready workers can have."),
		memory:        describe("tenon_workers_memory_bytes", "Memory that the instances in workers hold."),
		memoryLimit:   describe("tenon_workers_memory_limit_bytes", "Memory that ready workers have for instances."),
	}
}

// Describe implements [prometheus.Collector].
func (c *collector) Describe(out chan<- *prometheus.Desc) {
	all := []*prometheus.Desc{
		c.workers, c.waiting, c.fallbacks, c.instances, c.paused, c.instanceLimit, c.memory, c.memoryLimit,
	}
	for _, desc := range all {
		out <- desc
	}
}

// Collect implements [prometheus.Collector].
func (c *collector) Collect(out chan<- prometheus.Metric) {
	for _, g := range c.fleet.Snapshot() {
		language := string(g.Language)
		states := map[State]float64{Starting: 0, Ready: 0, Draining: 0, Failing: 0}
		sums := map[*prometheus.Desc]float64{
			c.waiting:   float64(g.Waiting),
			c.instances: 0, c.paused: 0, c.instanceLimit: 0, c.memory: 0, c.memoryLimit: 0,
		}
		for _, w := range g.Workers {
			states[w.State]++
			sums[c.instances] += float64(w.Instances)
			sums[c.paused] += float64(w.Status.Paused)
			sums[c.memory] += float64(w.Status.Memory)
			if w.State == Ready {
				sums[c.instanceLimit] += float64(w.Status.MaxInstances)
				sums[c.memoryLimit] += float64(w.Status.MaxMemory)
			}
		}
		for state, count := range states {
			out <- prometheus.MustNewConstMetric(c.workers, prometheus.GaugeValue, count, language, string(state))
		}
		for desc, sum := range sums {
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, sum, language)
		}
		out <- prometheus.MustNewConstMetric(c.fallbacks, prometheus.CounterValue, float64(g.Fallbacks), language)
	}
}
