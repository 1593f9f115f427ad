package web

import (
	"cmp"
	"context"
	"net/url"
	"slices"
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
	// monthAge is the age at which the totals of all tenants are read again. That takes one message for each tenant.
	monthAge    = 10 * time.Second
	busiestRows = 8
)

// month holds the totals of all tenants for the current month.
type month struct {
	Calls map[types.UID]int64
	// Busiest are the tenants with the most calls, and MostCPU those with the most CPU time.
	Busiest, MostCPU []usageLine
}

type monthCache struct {
	// mu guards the fields below. It is held during a read that a request waits for, so that others wait for it too.
	mu   sync.Mutex
	sums month
	read time.Time
	// reading is set during a read in the background.
	reading bool
}

// thisMonth returns the cached totals, and refreshes them in the background once they are older than monthAge. It waits
// for a read only if there are none from the last minute.
func (s *Site) thisMonth(ctx context.Context) (month, error) {
	c := &s.month
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.read) > time.Minute {
		sums, err := s.readMonth(ctx)
		if err != nil {
			return month{}, err
		}
		c.sums = sums
		c.read = time.Now()
	} else if time.Since(c.read) > monthAge && !c.reading {
		c.reading = true
		go func() {
			sums, err := s.readMonth(context.WithoutCancel(ctx))
			c.mu.Lock()
			defer c.mu.Unlock()
			c.reading = false
			if err == nil {
				c.sums = sums
				c.read = time.Now()
			}
		}()
	}
	return c.sums, nil
}

// readMonth sums the usage of the tenants that exist. A deleted tenant's is not that of a new one with its name.
func (s *Site) readMonth(ctx context.Context) (month, error) {
	start := usage.MonthOf(time.Now())
	report, err := s.shared.Usage.Read(ctx, usage.Query{From: start, To: start.AddDate(0, 1, 0), WholeTenants: true})
	if err != nil {
		return month{}, err
	}
	successors, err := s.shared.Usage.Successors(ctx)
	if err != nil {
		return month{}, err
	}
	sums := month{Calls: map[types.UID]int64{}}
	var present []usage.Row
	for _, row := range report.Rows {
		ns := s.shared.Accounts.Namespaces.Get("", row.Tenant)
		if ns != nil && (ns.UID == row.TenantUID || ns.UID == successors[row.TenantUID]) {
			present = append(present, row)
			sums.Calls[ns.UID] += row.Calls
		}
	}
	byTenant := sumBy(present, func(row usage.Row) string { return row.Tenant })
	sums.Busiest = top(byTenant, func(line usageLine) int64 { return line.Calls })
	sums.MostCPU = top(byTenant, func(line usageLine) int64 { return line.CPUMicroseconds })
	return sums, nil
}

// top returns the busiestRows lines with the highest amounts, without those whose amount is 0.
func top(lines []usageLine, amount func(usageLine) int64) []usageLine {
	lines = slices.DeleteFunc(slices.Clone(lines), func(line usageLine) bool { return amount(line) == 0 })
	slices.SortStableFunc(lines, func(a, b usageLine) int { return cmp.Compare(amount(b), amount(a)) })
	return lines[:min(len(lines), busiestRows)]
}

type tenantsData struct {
	admin.Listing
	month
	Search, Phase, Sort string
	Phases              []tenant.Phase
	UsageProblem        error
}

// Link returns the address of another page or phase of the same search.
func (d tenantsData) Link(phase any, page int) string {
	query := url.Values{"page": {strconv.Itoa(page)}, "q": {d.Search}}
	if d.Sort != "" {
		query.Set("sort", d.Sort)
	}
	switch phase := phase.(type) {
	case string:
		query.Set("phase", phase)
	case tenant.Phase:
		query.Set("phase", string(phase))
	}
	return operatorPath + "?" + query.Encode()
}

// SortLink returns the address of the same search in another order.
func (d tenantsData) SortLink(order string) string {
	d.Sort = order
	return d.Link(d.Phase, 1)
}

// OnboardingChart returns the histogram of onboarding times, without the empty buckets at both ends.
func (d tenantsData) OnboardingChart() chart {
	const fewest = 8
	for len(d.Onboarding) > fewest && d.Onboarding[len(d.Onboarding)-1].Count == 0 {
		d.Onboarding = d.Onboarding[:len(d.Onboarding)-1]
	}
	for len(d.Onboarding) > fewest && d.Onboarding[0].Count == 0 {
		d.Onboarding = d.Onboarding[1:]
	}
	values := make([]float64, len(d.Onboarding))
	var total uint64
	for i, b := range d.Onboarding {
		values[i] = float64(b.Count)
		total += b.Count
	}
	label := func(i int) string { return "≤ " + milliseconds(d.Onboarding[i].Seconds*1000) }
	c := newChart("Onboarding time", "calls", values, label, whole)
	c.Summary = "–"
	for i, seen := 0, uint64(0); 2*seen < total; i++ {
		seen += d.Onboarding[i].Count
		c.Summary = "median " + label(i)
	}
	return c
}

func (s *Site) tenants(v *visit) (err error) {
	query := v.URL.Query()
	data := tenantsData{
		Search: query.Get("q"), Phase: query.Get("phase"), Sort: query.Get("sort"), Phases: tenant.Phases(),
	}
	data.Listing, err = getAsOperator[admin.Listing](v, "/tenants?"+query.Encode())
	if err != nil {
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
	report, usageErr := s.shared.Usage.Read(v.Context(), usage.Query{
		Tenant: t.Name, UID: t.UID, From: day.start, To: day.at(day.steps), By: day.by, WholeTenants: true,
	})
	trail, auditErr := s.shared.Audit.Read(v.Context(), audit.Query{Tenant: t.Name, TenantUID: t.UID, Limit: 20})
	return v.render("tenant", t.Name, map[string]any{
		"Tenant": t, "Usage": day.series(report.Rows, ""), "UsageProblem": usageErr,
		"Audit": trail, "AuditProblem": auditErr,
	})
}

func (s *Site) workers(v *visit) error {
	groups, err := getAsOperator[[]admin.WorkerGroup](v, "/workers")
	if err != nil {
		return err
	}
	return v.render("workers", "Workers", groups)
}
