package tenant

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// Plans holds the plans that are in force. Reading them takes no lock.
type Plans struct {
	// base is the built-in plans.
	base    plan.Set
	set     atomic.Pointer[plan.Set]
	digest  atomic.Pointer[string]
	problem atomic.Pointer[error]
	changed []func()
}

// NewPlans starts with the built-in plans.
func NewPlans(base plan.Set) *Plans {
	p := &Plans{base: base}
	p.set.Store(&base)
	p.digest.Store(new(string))
	p.problem.Store(new(error))
	return p
}

// Load puts the operator's file in force, unless that is bad. Calls must not overlap.
func (p *Plans) Load(file []byte) error {
	set, err := plan.Parse(file, p.base)
	p.Refuse(err) // nil clears an earlier refusal
	if err != nil {
		return err
	}
	for name, old := range p.All() {
		if reflect.DeepEqual(old, set[name]) {
			set[name] = old // the same pointer, so that the plan's tenants are not added again
		}
	}
	p.set.Store(&set)
	for _, changed := range p.changed {
		changed()
	}
	p.digest.Store(new(fmt.Sprintf("%x", sha256.Sum256(file))))
	return nil
}

// Digest returns the SHA-256 of the file that is in force, or "".
func (p *Plans) Digest() string { return *p.digest.Load() }

// Refuse records why the operator's file is not the one in force.
func (p *Plans) Refuse(why error) { p.problem.Store(&why) }

// Problem returns why the operator's file is not the one in force, or nil.
func (p *Plans) Problem() error { return *p.problem.Load() }

// RegisterMetrics registers the metric that says whether there is a Problem.
func (p *Plans) RegisterMetrics(reg prometheus.Registerer) {
	opts := prometheus.GaugeOpts{
		Name: "tenon_plans_refused", Help: "1 while the operator's plans are bad, and earlier ones are in force.",
	}
	promauto.With(reg).NewGaugeFunc(opts, func() float64 {
		if p.Problem() != nil {
			return 1
		}
		return 0
	})
}

// OnChange has changed called after each successful Load. It takes no lock, so it is for start-up, before Load can run
// in another goroutine.
func (p *Plans) OnChange(changed func()) { p.changed = append(p.changed, changed) }

// All returns the set, which must not be changed.
func (p *Plans) All() plan.Set { return *p.set.Load() }

// Names returns the names of the plans, the built-in ones first.
func (p *Plans) Names() []string {
	isBuiltin := func(name string) bool { return p.base[name] != nil }
	added := slices.DeleteFunc(slices.Sorted(maps.Keys(p.All())), isBuiltin)
	return append(slices.Sorted(maps.Keys(p.base)), added...)
}

// Check reports an error if t's plan does not exist.
func (p *Plans) Check(t Tenant) error {
	if p.All()[t.Plan] == nil {
		names := strings.Join(p.Names(), ", ")
		return fmt.Errorf("there is no plan %q; set the label %s to one of: %s", t.Plan, PlanLabel, names)
	}
	return nil
}

// Of returns t's plan, or the default one if that does not exist.
func (p *Plans) Of(t Tenant) *plan.Plan {
	all := p.All()
	return cmp.Or(all[t.Plan], all[defaultPlan(t.Console)])
}

// NameOf returns the name of the plan that Of returns.
func (p *Plans) NameOf(t Tenant) string {
	if p.All()[t.Plan] == nil {
		return defaultPlan(t.Console)
	}
	return t.Plan
}

func defaultPlan(console bool) string {
	if console {
		return plan.Standard
	}
	return plan.Team
}
