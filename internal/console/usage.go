package console

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/record/usage"
)

const (
	csvType = "text/csv"
	// rowMemory is about what a row takes once it has been summed.
	rowMemory = 256
)

// Usage is the answer to GET /usage. It gives [usage.Report] the name that the OpenAPI document has for it.
type Usage usage.Report

// usageMemory returns what a query reserves: the whole share if it can have tens of thousands of rows.
func usageMemory(q usage.Query) int64 {
	const manyPeriods = 200
	period := map[usage.Period]time.Duration{usage.Minute: time.Minute, usage.Hour: time.Hour}[q.By]
	if period > 0 && q.To.Sub(q.From) > manyPeriods*period && q.Function == "" && !q.WholeTenants {
		return tenantMemory
	}
	return codeMemory
}

func (s *Server) addUsage() {
	op := operation{
		id: "getUsage", method: http.MethodGet, path: "/usage", needs: needRead, whileSuspended: true,
		summary: "Get usage and cost, by function and period",
		params: []*huma.Param{
			param("query", "from", "string",
				"A month, a date, a time in RFC 3339, or one ago such as 90m or 7d. The start of this month by "+
					"default. All is in UTC"),
			param("query", "to", "string",
				"The same, or now. It is left out itself. The start of next month by default"),
			param("query", "by", "string", "What one row covers: "+strings.Join(usage.Periods(), ", ")),
			param("query", "function", "string", "Only this one"),
			param("query", "per", "string", "function, or tenant to sum the functions"),
			param("query", "sort", "string", "The order within a period: name, or cpu for the most CPU time first"),
			param("query", "format", "string", "json or csv. Without it, Accept decides"),
		},
	}
	s.describe(op, nil, map[string]any{jsonType: &Usage{}, csvType: nil})
	s.mount(op.method, op.path, s.serve(op, s.getUsage))
}

func (s *Server) getUsage(r *request) error {
	r.startWorkTimeout()
	values := r.URL.Query()
	format := strings.ToLower(values.Get("format"))
	if format != "" && format != "json" && format != "csv" {
		return apierror.Invalid("format is %.80q; use json or csv", format)
	}
	q, err := usage.ParseQuery(values, time.Now())
	if err = cmp.Or(err, r.checkOwnTenant()); err != nil {
		return err
	}
	q.Tenant, q.UID = r.tenant.Name, r.tenant.UID
	if err := r.reserveAfresh(usageMemory(q)); err != nil {
		return err
	}
	report, err := s.Usage.Read(r.ctx, q)
	if err != nil {
		return err
	}
	if format == "json" || format == "" && !strings.HasPrefix(r.Header.Get("Accept"), csvType) {
		return r.answer(Usage(report))
	}
	if err := r.reserveWithin(usageAnswer(report).size(), 0); err != nil {
		return err
	}
	r.beginAnswer(csvType + "; charset=utf-8")
	_ = report.WriteCSV(r.w) // an error means that the caller has gone
	return nil
}

// checkOwnTenant refuses the parameter with which the operator picks a tenant, unless it names the caller's own.
func (r *request) checkOwnTenant() error {
	if name := r.URL.Query().Get("tenant"); name != "" && name != r.tenant.Name {
		return apierror.Invalid("the token decides the tenant; only the operator can ask about another")
	}
	return nil
}
