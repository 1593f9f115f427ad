package console

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/tenon-faas/tenon/internal/console/api"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

func (s *Server) addQuota() {
	addJSON(s, operation{
		id: "getQuota", method: http.MethodGet, path: "/quota", needs: needRead, whileSuspended: true,
		summary: "Get the plan's limits, and what is used of each",
	}, s.getQuota)
}

// allowance returns one of a plan's limits, where 0 means that there is none.
func allowance(name, unit string, limit int64, used *int64) api.Allowance {
	a := api.Allowance{Name: name, Unit: unit, Used: used}
	if limit > 0 {
		a.Limit = &limit
	}
	return a
}

func (s *Server) getQuota(r *request, _ *none) (api.Quota, error) {
	p := s.Functions.Plans.Of(r.tenant)
	out := api.Quota{
		Plan: r.tenant.Plan, Suspended: r.tenant.Suspended, Capped: r.tenant.Capped,
		Limits: s.limitsOf(r, p), ResourceQuotas: []api.ResourceQuota{},
	}
	var reads errgroup.Group
	for _, kind := range quota.Planned() {
		used := new(int64)
		out.Quotas = append(out.Quotas, allowance(kind.Setting, api.UnitCount, kind.Limit(p.Quotas), used))
		reads.Go(func() (err error) {
			*used, err = s.Functions.Count(r.ctx, r.tenant, kind)
			return err
		})
	}
	var stored *int64
	reads.Go(func() error {
		stored = s.Functions.StorageUsed(r.ctx, r.tenant)
		return nil
	})
	var use ResourceUse
	reads.Go(func() (err error) {
		use, err = s.Resources.Measure(r.ctx, r.tenant.Name)
		return err
	})
	out.Monthly = s.monthly(r, p.Monthly)
	if err := reads.Wait(); err != nil {
		return out, err
	}
	for _, q := range use.OtherQuotas {
		out.ResourceQuotas = append(out.ResourceQuotas, resourceQuotaOf(&q))
	}
	addResource := func(setting string, name corev1.ResourceName, limit int64) {
		out.Quotas = append(out.Quotas, allowance(setting, unitOf(name), limit, amountIn(use.Used, name)))
	}
	addResource("pods", corev1.ResourcePods, p.Quotas.Pods)
	addResource("requestsCPU", corev1.ResourceRequestsCPU, p.Quotas.RequestsCPU)
	addResource("limitsCPU", corev1.ResourceLimitsCPU, p.Quotas.LimitsCPU)
	addResource("requestsMemory", corev1.ResourceRequestsMemory, p.Quotas.RequestsMemory)
	addResource("limitsMemory", corev1.ResourceLimitsMemory, p.Quotas.LimitsMemory)
	out.Quotas = append(out.Quotas, allowance("storage", api.UnitBytes, p.Quotas.Storage, stored))
	return out, nil
}

// monthly returns the monthly caps. If the usage cannot be read, it leaves out what has been used.
func (s *Server) monthly(r *request, caps plan.Monthly) []api.Allowance {
	var calls, gbSeconds, bytesOut, cpuSeconds *int64
	if month, err := s.Usage.Month(r.ctx, r.tenant.Name, r.tenant.UID, time.Now()); err == nil {
		calls = &month.Calls
		gbSeconds = new(int64(month.GBSeconds()))
		bytesOut = &month.BytesOut
		cpuSeconds = new(int64(month.CPUSeconds()))
	}
	all := []api.Allowance{
		allowance("calls", api.UnitCount, caps.Calls, calls),
		allowance("gbSeconds", api.UnitGBSeconds, caps.GBSeconds, gbSeconds),
		allowance("bytesOut", api.UnitBytes, caps.BytesOut, bytesOut),
	}
	if s.MetersCPU {
		all = append(all, allowance("cpuSeconds", api.UnitCPUSeconds, caps.CPUSeconds, cpuSeconds))
	}
	return all
}

// limitsOf returns the limits of a plan against which no use is counted.
func (s *Server) limitsOf(r *request, p *plan.Plan) []api.Allowance {
	archives := s.Functions.ArchiveLimits(r.tenant)
	return []api.Allowance{
		allowance("calls.perSecond", api.UnitCount, p.Calls.PerSecond, nil),
		allowance("calls.burst", api.UnitCount, p.Calls.Burst, nil),
		allowance("calls.inFlight", api.UnitCount, p.Calls.InFlight, nil),
		allowance("calls.longestTimeout", api.UnitSeconds, int64(p.Calls.LongestTimeout.Seconds()), nil),
		allowance("calls.bodySize", api.UnitBytes, p.Calls.BodySize, nil),
		allowance("console.readsPerSecond", api.UnitCount, p.Console.ReadsPerSecond, nil),
		allowance("console.changesPerSecond", api.UnitCount, p.Console.ChangesPerSecond, nil),
		allowance("archives.size", api.UnitBytes, archives.Packed, nil),
		allowance("archives.unpackedSize", api.UnitBytes, archives.Unpacked, nil),
		allowance("archives.files", api.UnitCount, int64(archives.Files), nil),
		allowance("instances.longestIdle", api.UnitSeconds, int64(p.Instances.LongestIdle.Seconds()), nil),
		allowance("shortestSchedule", api.UnitSeconds, int64(p.ShortestSchedule.Seconds()), nil),
		allowance("logRetention", api.UnitSeconds, int64(plan.Cap(s.LogRetention, p.LogRetention).Seconds()), nil),
	}
}

func resourceQuotaOf(q *corev1.ResourceQuota) api.ResourceQuota {
	out := api.ResourceQuota{Name: q.Name, Quotas: []api.Allowance{}}
	for _, name := range slices.Sorted(maps.Keys(q.Spec.Hard)) {
		out.Quotas = append(out.Quotas, api.Allowance{
			Name: string(name), Unit: unitOf(name),
			Limit: amountIn(q.Spec.Hard, name), Used: amountIn(q.Status.Used, name),
		})
	}
	return out
}

func unitOf(name corev1.ResourceName) string {
	if strings.Contains(string(name), "hugepages-") {
		return api.UnitBytes
	}
	switch name[strings.LastIndexByte(string(name), '.')+1:] {
	case "cpu":
		return api.UnitMillicores
	case "memory", "storage", "ephemeral-storage":
		return api.UnitBytes
	}
	return api.UnitCount
}

// amountIn returns nil if the list lacks the resource.
func amountIn(list corev1.ResourceList, name corev1.ResourceName) *int64 {
	amount, ok := list[name]
	switch {
	case !ok:
		return nil
	case unitOf(name) == api.UnitMillicores:
		return new(amount.MilliValue())
	}
	return new(amount.Value())
}
