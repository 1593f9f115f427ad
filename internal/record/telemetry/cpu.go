package telemetry

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/tenant"
)

// CPU is the Prometheus collector of the CPU time that functions have used.
type CPU struct {
	namespaces tenant.Namespaces
	budget     budget
	byFunction *prometheus.Desc
	total      prometheus.Counter

	// mu guards tenants, and is taken before a tenant's own lock.
	mu      sync.Mutex
	tenants map[string]*tenantCPU
}

// tenantCPU holds one tenant's series, by function.
type tenantCPU struct {
	uid    types.UID
	series table[string, time.Duration]
}

// NewCPU returns a collector that keeps about maxSeries functions at most. With 0, it keeps only the sum of all. It
// must be called before the cache of namespaces runs.
func NewCPU(maxSeries int, namespaces tenant.Namespaces) *CPU {
	c := &CPU{
		namespaces: namespaces, budget: budget{maxSeries: int64(maxSeries)}, tenants: map[string]*tenantCPU{},
		byFunction: prometheus.NewDesc("tenon_function_cpu_seconds_total", "CPU time of a function's instances.",
			[]string{"function_name", "function_namespace"}, nil),
		total: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "tenon_cpu_seconds_total", Help: "CPU time of all functions' instances.",
		}),
	}
	namespaces.OnChange(func(_, name string) { c.forgetIfGone(name) })
	return c
}

// Add counts CPU time. That of a tenant that is gone counts only in the sum of all.
func (c *CPU) Add(t tenant.Tenant, function string, used time.Duration) {
	c.total.Add(used.Seconds())
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.budget.maxSeries == 0 || !c.exists(t.Name, t.UID) {
		return
	}
	own := c.tenants[t.Name]
	if own == nil || own.uid != t.UID {
		own = &tenantCPU{uid: t.UID}
		c.tenants[t.Name] = own
	}
	own.series.mu.Lock()
	defer own.series.mu.Unlock()
	*own.series.valueLocked(function, other, &c.budget, time.Now()) += used
}

func (c *CPU) exists(name string, uid types.UID) bool {
	ns := c.namespaces.Get("", name)
	return ns != nil && ns.UID == uid
}

func (c *CPU) forgetIfGone(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if own := c.tenants[name]; own != nil && !c.exists(name, own.uid) {
		delete(c.tenants, name)
	}
}

func (c *CPU) tenantSeries(yield func(string, *table[string, time.Duration]) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, own := range c.tenants {
		if !yield(name, &own.series) {
			return
		}
	}
}

// Describe implements [prometheus.Collector].
func (c *CPU) Describe(to chan<- *prometheus.Desc) {
	c.total.Describe(to)
	to <- c.byFunction
}

// Collect implements [prometheus.Collector].
func (c *CPU) Collect(to chan<- prometheus.Metric) {
	c.total.Collect(to)
	all := map[[2]string]time.Duration{}
	scrape(c.tenantSeries, &c.budget, time.Now(), func(namespace, function string, used *time.Duration) {
		all[[2]string{function, namespace}] = *used
	})
	for labels, used := range all {
		to <- prometheus.MustNewConstMetric(c.byFunction, prometheus.CounterValue, used.Seconds(), labels[:]...)
	}
}
