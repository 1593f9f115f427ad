package executor

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/tenant/quota"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// What an instance counts as where nobody says, in millicores and bytes.
const (
	DefaultRequestCPU    = 10
	DefaultRequestMemory = 64 << 20
	// DefaultLimitCPU applies only under a quota of CPU limits, which admits nothing without one.
	DefaultLimitCPU = 350
)

// terms are a tenant as it is now, and its plan.
type terms struct {
	tenant tenant.Tenant
	plan   *plan.Plan
	// standby is whether its functions may use standby instances.
	standby bool
}

func (e *Executor) termsOf(t tenant.Tenant) *terms {
	p := e.opts.Plans.Of(t)
	// A plan that does not exist stands for one that reaches nothing.
	return &terms{tenant: t, plan: p, standby: p.Instances.Standby && e.opts.Standby.Max > 0 && e.opts.Plans.Check(t) == nil}
}

// SizesOf returns those of the instances of a plan.
func SizesOf(p *plan.Plan) plan.Instances {
	sizes := p.Instances
	if p.Quotas.LimitsCPU > 0 {
		sizes.LimitCPU = cmp.Or(sizes.LimitCPU, DefaultLimitCPU)
	}
	return sizes
}

// template is the backend's, unless no instance of it could ever fit the plan.
func (e *Executor) template(env *fissionv1.Environment, fn *fissionv1.Function, p *plan.Plan) (Template, *lease.Error) {
	template, problem := e.opts.Backend.Template(env, fn, SizesOf(p))
	if shortage := (quota.Use{}).Lacks(template.Use, p.Quotas); problem == nil && shortage != nil {
		problem = overQuota(shortage)
	}
	return template, problem
}

// capsOn says which of a function's settings its plan overrules, or is blank.
func capsOn(fn *fissionv1.FunctionSpec, p *plan.Plan) string {
	var caps []string
	note := func(field string, asked, longest time.Duration) {
		if plan.Cap(asked, longest) < asked {
			caps = append(caps, fmt.Sprintf("The %s of %s is over the plan's limit, so %s applies.", field, asked, longest))
		}
	}
	note("functionTimeout", fn.CallTimeout(), p.Calls.LongestTimeout)
	note("idletimeout", fn.IdleTime(), p.Instances.LongestIdle)
	return strings.Join(caps, " ")
}

// least and retained are the spec's min and retain, until the function has had no call for the plan's longest idle time.
func (f *function) least() int {
	if f.asleep {
		return 0
	}
	return f.spec.min
}

func (f *function) retained() int {
	if f.asleep {
		return 0
	}
	return f.spec.retain
}

// wake notes a call or a change.
func (f *function) wake(now time.Time) {
	if f.lastUsed = now; f.asleep {
		f.asleep = false
		f.doze(now)
	}
}

// doze puts the function to sleep if it is time, or else has the reaper come back then.
func (f *function) doze(now time.Time) {
	s := f.spec
	if f.asleep || s.longestIdle == 0 || s.retain == 0 || f.current == nil || s.min+len(f.current.ready) == 0 {
		return
	}
	if due := f.lastUsed.Add(s.longestIdle); due.After(now) {
		f.reapBy(due)
	} else {
		f.asleep = true
	}
}
