package executor

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

// The sizes of an instance where neither its objects nor its plan set any, in millicores and bytes.
const (
	DefaultRequestCPU    = 10
	DefaultRequestMemory = 64 << 20
	// DefaultLimitCPU applies only under a quota of CPU limits, which admits no pod that has no limit.
	DefaultLimitCPU = 350
)

// policy is a tenant as it is now, with its plan.
type policy struct {
	tenant tenant.Tenant
	plan   *plan.Plan
	// standby is whether the tenant's functions may use standby instances.
	standby bool
}

func (e *Executor) policyOf(t tenant.Tenant) *policy {
	p := e.opts.Plans.Of(t)
	// A tenant whose plan does not exist may reach no address, and so gets no standby instance, which reaches some.
	standby := p.Instances.Standby && e.opts.Standby.Max > 0 && e.opts.Plans.Check(t) == nil
	return &policy{tenant: t, plan: p, standby: standby}
}

// SizesOf returns the default sizes of a plan's instances.
func SizesOf(p *plan.Plan) plan.Instances {
	sizes := p.Instances
	if p.Quotas.LimitsCPU > 0 {
		sizes.LimitCPU = cmp.Or(sizes.LimitCPU, DefaultLimitCPU)
	}
	return sizes
}

// template is the backend's Template, but also fails if an instance could never fit the plan's quotas.
func (e *Executor) template(env *fissionv1.Environment, fn *fissionv1.Function, p *plan.Plan) (Template, *lease.Error) {
	template, problem := e.opts.Backend.Template(env, fn, SizesOf(p))
	if e.opts.Workers == nil {
		template.Sandbox = Sandbox{}
	}
	if shortage := (quota.Use{}).FirstShortage(template.Use, p.Quotas); problem == nil && shortage != nil {
		problem = overQuota(shortage)
	}
	return template, problem
}

// describeCaps says which of a function's settings its plan overrules. It is blank if the plan overrules none.
func describeCaps(fn *fissionv1.FunctionSpec, p *plan.Plan) string {
	const format = "The %s of %s is over the plan's limit, so %s applies."
	var caps []string
	check := func(field string, asked, longest time.Duration) {
		if plan.Cap(asked, longest) < asked {
			caps = append(caps, fmt.Sprintf(format, field, asked, longest))
		}
	}
	check("functionTimeout", fn.CallTimeout(), p.Calls.LongestTimeout)
	check("idletimeout", fn.IdleTime(), p.Instances.LongestIdle)
	return strings.Join(caps, " ")
}
