// Package cputime records the CPU time of sandboxed instances: in their tenants' usage, and in a metric.
package cputime

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tenon-faas/tenon/internal/record/telemetry"
	"github.com/tenon-faas/tenon/internal/record/usage"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// Meter adds CPU time to usage. RecordCPU must not block.
type Meter interface{ RecordCPU(usage.CPU) }

// Options are the settings and dependencies of a [Recorder].
type Options struct {
	Usage      Meter
	Namespaces tenant.Namespaces
	Plans      *tenant.Plans
	Metrics    prometheus.Registerer
	// FunctionSeries bounds the number of series in the metric that names functions.
	FunctionSeries int
}

// Recorder bills CPU time on the plan that its tenant has at that moment.
type Recorder struct {
	opts   Options
	series *telemetry.CPU
}

// NewRecorder must be called before the cache of namespaces runs.
func NewRecorder(opts Options) *Recorder {
	r := &Recorder{opts: opts, series: telemetry.NewCPU(opts.FunctionSeries, opts.Namespaces)}
	opts.Metrics.MustRegister(r.series)
	return r
}

// Current returns a tenant as it is now. It returns t itself, and false, if the tenant has been deleted.
func (r *Recorder) Current(t tenant.Tenant) (_ tenant.Tenant, exists bool) {
	if ns := r.opts.Namespaces.Get("", t.Name); ns != nil && ns.UID == t.UID {
		return tenant.Of(ns), true
	}
	return t, false
}

// Record adds the time that a function has just used. It does not block.
func (r *Recorder) Record(t tenant.Tenant, function string, used time.Duration) {
	r.opts.Usage.RecordCPU(usage.CPU{
		Tenant: t.Name, TenantUID: t.UID, Plan: r.opts.Plans.NameOf(t), Function: function,
		End: time.Now(), Used: used,
	})
	r.series.Add(t, function, used)
}
