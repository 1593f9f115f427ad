package web

import (
	"context"
	"net/url"
	"strconv"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/console/admin"
	"github.com/tenon-faas/tenon/internal/record/audit"
	"github.com/tenon-faas/tenon/internal/record/usage"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const (
	// monthAge is how old the sums of all tenants may be. Reading them takes a message for each.
	monthAge    = 10 * time.Second
	busiestRows = 8
)

type month struct {
	Calls   map[types.UID]int64
	Busiest []usageLine
}

type monthCache struct {
	mu      sync.Mutex
	sums    month
	read    time.Time
	reading bool
}

// thisMonth waits only for the first reading. After that it returns the last, and begins the next if that is old.
func (s *Site) thisMonth(ctx context.Context) (month, error) {
	c := &s.month
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.read) > time.Minute {
		sums, err := s.readMonth(ctx)
		if err != nil {
			return month{}, err
		}
		c.sums, c.read = sums, time.Now()
	} else if time.Since(c.read) > monthAge && !c.reading {
		c.reading = true
		go func() {
			sums, err := s.readMonth(context.WithoutCancel(ctx))
			c.mu.Lock()
			defer c.mu.Unlock()
			if c.reading = false; err == nil {
				c.sums, c.read = sums, time.Now()
			}
		}()
	}
	return c.sums, nil
}

func (s *Site) readMonth(ctx context.Context) (month, error) {
	start := usage.MonthOf(time.Now())
	report, err := s.shared.Usage.Read(ctx, usage.Query{From: start, To: start.AddDate(0, 1, 0), WholeTenants: true})
	sums := month{Calls: map[types.UID]int64{}, Busiest: busiestFirst(sumBy(report.Rows, func(row usage.Row) string { return row.Tenant }))}
	for _, row := range report.Rows {
		sums.Calls[row.TenantUID] += row.Calls
	}
	sums.Busiest = sums.Busiest[:min(len(sums.Busiest), busiestRows)]
	return sums, err
}

type tenantsData struct {
	admin.Listing
	month
	Search, Phase string
	Phases        []tenant.Phase
	UsageProblem  error
}

// Link returns the address of another page or phase of the same search.
func (d tenantsData) Link(phase any, page int) string {
	query := url.Values{"page": {strconv.Itoa(page)}, "q": {d.Search}}
	switch phase := phase.(type) {
	case string:
		query.Set("phase", phase)
	case tenant.Phase:
		query.Set("phase", string(phase))
	}
	return operatorPath + "?" + query.Encode()
}

// OnboardingChart leaves out the times, at both ends, that no tenant has taken.
func (d tenantsData) OnboardingChart() chart {
	const fewest = 8
	for len(d.Onboarding) > fewest && d.Onboarding[len(d.Onboarding)-1].Count == 0 {
		d.Onboarding = d.Onboarding[:len(d.Onboarding)-1]
	}
	for len(d.Onboarding) > fewest && d.Onboarding[0].Count == 0 {
		d.Onboarding = d.Onboarding[1:]
	}
	values, total := make([]float64, len(d.Onboarding)), uint64(0)
	for i, b := range d.Onboarding {
		values[i], total = float64(b.Count), total+b.Count
	}
	label := func(i int) string { return "≤ " + milliseconds(d.Onboarding[i].Seconds*1000) }
	c := newChart("Onboarding time", "calls", values, label, whole)
	c.Summary = "–"
	for i, seen := 0, uint64(0); 2*seen < total; i++ {
		seen, c.Summary = seen+d.Onboarding[i].Count, "median "+label(i)
	}
	return c
}

func (s *Site) tenants(v *visit) (err error) {
	query := v.URL.Query()
	data := tenantsData{Search: query.Get("q"), Phase: query.Get("phase"), Phases: tenant.Phases()}
	if data.Listing, err = getAsOperator[admin.Listing](v, "/tenants?"+query.Encode()); err != nil {
		return err
	}
	data.month, data.UsageProblem = s.thisMonth(v.Context())
	return v.render("tenants", "Tenants", data)
}

func (s *Site) tenant(v *visit) error {
	t, err := getAsOperator[admin.Tenant](v, "/tenants/"+url.PathEscape(v.PathValue("name")))
	if err != nil {
		return err
	}
	day := windowNamed("24h")
	report, usageErr := s.shared.Usage.Read(v.Context(), usage.Query{Tenant: t.Name, UID: t.UID, From: day.start, To: day.at(day.steps), By: day.by, WholeTenants: true})
	trail, auditErr := s.shared.Audit.Read(v.Context(), audit.Query{Tenant: t.Name, TenantUID: t.UID, Limit: 20})
	return v.render("tenant", t.Name, map[string]any{"Tenant": t, "Usage": day.series(report.Rows, ""), "UsageProblem": usageErr, "Audit": trail, "AuditProblem": auditErr})
}
