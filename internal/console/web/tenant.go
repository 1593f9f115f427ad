package web

import (
	"cmp"
	"net/url"
	"slices"
	"time"

	"github.com/tenon-faas/tenon/internal/console/api"
	"github.com/tenon-faas/tenon/internal/record/audit"
	"github.com/tenon-faas/tenon/internal/record/usage"
)

// renderFromAPI renders a page whose data is one response of the API.
func renderFromAPI[T any](v *visit, name, title, target string) error {
	data, err := get[T](v, target)
	if err != nil {
		return err
	}
	return v.render(name, title, data)
}

func (s *Site) secrets(v *visit) error {
	return renderFromAPI[[]api.Secret](v, "secrets", "Secrets", "/secrets")
}

func (s *Site) keys(v *visit) error { return renderFromAPI[[]api.Key](v, "keys", "API keys", "/keys") }

func (s *Site) quota(v *visit) error { return renderFromAPI[api.Quota](v, "quota", "Quotas", "/quota") }

func (s *Site) audit(v *visit) error {
	query := url.Values{"limit": {"50"}}
	for _, name := range []string{"before", "object", "outcome"} {
		query.Set(name, v.URL.Query().Get(name))
	}
	page, err := get[audit.Page](v, "/audit?"+query.Encode())
	if err != nil {
		return err
	}
	return v.render("audit", "Audit trail", map[string]any{"Page": page, "Query": query})
}

// usageLine is the sum of the rows with one name: a line of a table.
type usageLine struct {
	Name string
	usage.Counts
	Cost map[string]float64
}

// sumBy sums rows by their name, in the order in which the names first appear.
func sumBy(rows []usage.Row, name func(usage.Row) string) (lines []usageLine) {
	at := map[string]int{}
	for _, row := range rows {
		i, known := at[name(row)]
		if !known {
			i = len(lines)
			at[name(row)] = i
			lines = append(lines, usageLine{Name: name(row), Cost: map[string]float64{}})
		}
		lines[i].Add(row.Counts)
		if row.Currency != "" {
			lines[i].Cost[row.Currency] += row.Cost
		}
	}
	return lines
}

func busiestFirst(lines []usageLine) []usageLine {
	slices.SortStableFunc(lines, func(a, b usageLine) int { return cmp.Compare(b.Calls, a.Calls) })
	return lines
}

func (s *Site) usage(v *visit) error {
	const layout = "2006-01"
	current := usage.MonthOf(time.Now())
	start, err := time.Parse(layout, v.URL.Query().Get("month"))
	if err != nil {
		start = current
	}
	end := start.AddDate(0, 1, 0)
	length := int(end.Sub(start).Hours() / 24)
	month := window{by: usage.Day, step: 24 * time.Hour, steps: length, layout: "2 Jan", start: start}
	report, err := get[usage.Report](v, "/usage?"+month.query().Encode())
	if err != nil {
		return err
	}
	days := sumBy(report.Rows, func(row usage.Row) string { return row.Start.Format("Mon 2 Jan") })
	slices.Reverse(days)
	data := map[string]any{
		"Month":     start,
		"Earlier":   start.AddDate(0, -1, 0).Format(layout),
		"Report":    report,
		"Series":    month.series(report.Rows, ""),
		"Days":      days,
		"Functions": busiestFirst(sumBy(report.Rows, func(row usage.Row) string { return row.Function })),
		"CSV":       scriptPath + "/api/usage?format=csv&" + month.query().Encode() + "&" + viewParam + "=" + v.view(),
	}
	if start.Before(current) {
		data["Later"] = end.Format(layout)
	}
	return v.render("usage", "Usage", data)
}
