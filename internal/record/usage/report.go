package usage

import (
	"cmp"
	"encoding/csv"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Report answers a query.
type Report struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to" doc:"The minute after the last"`
	By   Period    `json:"by"`
	Rows []Row     `json:"rows" doc:"By time, and then as sort says. A period without usage has none"`
	// Total sums the rows.
	Total Counts             `json:"total"`
	Cost  map[string]float64 `json:"cost" doc:"That of all rows, by currency"`
}

// Row is what one function used in one period, on one plan.
type Row struct {
	Start     time.Time `json:"start"`
	Tenant    string    `json:"tenant"`
	TenantUID types.UID `json:"tenant_uid"`
	Function  string    `json:"function,omitempty"`
	Plan      string    `json:"plan"`
	Counts
	GBSeconds  float64 `json:"gb_seconds"`
	CPUSeconds float64 `json:"cpu_seconds,omitzero" doc:"Left out if no CPU time was measured"`
	Cost       float64 `json:"cost" doc:"At the prices that held when each call ended, or the CPU time was used"`
	Currency   string  `json:"currency,omitempty" doc:"Left out if the plan had no prices"`
}

// rows returns t as rows, ordered by time. Entries that differ only in their prices are merged.
func (t tally) rows() []Row {
	rows := make([]Row, 0, len(t))
	var last key
	for _, k := range t.keys() {
		counts := t[k]
		cost := k.cost(t[k])
		k.pricing = pricing{Plan: k.Plan, Currency: k.Currency}
		if k != last || len(rows) == 0 {
			rows = append(rows, Row{
				Start:     unix(k.Start),
				Tenant:    k.Tenant,
				TenantUID: k.UID,
				Function:  k.Function,
				Plan:      k.Plan,
				Currency:  k.Currency,
			})
		}
		row := &rows[len(rows)-1]
		row.Add(counts)
		row.GBSeconds = row.Counts.GBSeconds()
		row.CPUSeconds = row.Counts.CPUSeconds()
		row.Cost = roundCost(row.Cost + cost)
		last = k
	}
	slices.SortStableFunc(rows, func(a, b Row) int { return a.Start.Compare(b.Start) })
	return rows
}

func newReport(q Query, sums tally) Report {
	r := Report{From: q.From, To: q.To, By: q.By, Rows: sums.rows(), Cost: map[string]float64{}}
	if q.Sort == ByCPU {
		sortByCPU(r.Rows)
	}
	for _, row := range r.Rows {
		r.Total.Add(row.Counts)
		if row.Currency != "" {
			r.Cost[row.Currency] = roundCost(r.Cost[row.Currency] + row.Cost)
		}
	}
	return r
}

// sortByCPU orders the rows of each period by CPU time, the most first. A tenant or function that has a row for each
// of several plans is ranked by their sum.
func sortByCPU(rows []Row) {
	type user struct {
		start    int64
		uid      types.UID
		function string
	}
	userOf := func(row Row) user { return user{row.Start.Unix(), row.TenantUID, row.Function} }
	sums := map[user]int64{}
	for _, row := range rows {
		sums[userOf(row)] += row.CPUMicroseconds
	}
	slices.SortStableFunc(rows, func(a, b Row) int {
		return cmp.Or(a.Start.Compare(b.Start), cmp.Compare(sums[userOf(b)], sums[userOf(a)]))
	})
}

// WriteCSV writes a header line and the rows. Cost is blank where the plan had no prices, and CPU time where none was
// measured. New columns go at the end, so that a reader that counts columns keeps working.
func (r Report) WriteCSV(w io.Writer) error {
	out := csv.NewWriter(w)
	_ = out.Write([]string{ // an error stays until Flush
		"start", "tenant", "tenant_uid", "function", "plan",
		"calls", "errors", "cold_starts", "duration_us", "gb_us", "bytes_out", "gb_seconds", "cost", "currency",
		"cpu_us", "cpu_seconds",
	})
	for _, row := range r.Rows {
		cells := []string{
			row.Start.Format(time.RFC3339),
			asText(row.Tenant), asText(string(row.TenantUID)), asText(row.Function), asText(row.Plan),
		}
		numbers := []int64{row.Calls, row.Errors, row.ColdStarts, row.Microseconds, row.GBMicroseconds, row.BytesOut}
		for _, n := range numbers {
			cells = append(cells, strconv.FormatInt(n, 10))
		}
		cost := ""
		if row.Currency != "" {
			cost = strconv.FormatFloat(row.Cost, 'f', -1, 64)
		}
		cells = append(cells, strconv.FormatFloat(row.GBSeconds, 'f', -1, 64), cost, row.Currency)
		cpu := []string{"", ""}
		if row.CPUMicroseconds > 0 {
			cpu = []string{strconv.FormatInt(row.CPUMicroseconds, 10), strconv.FormatFloat(row.CPUSeconds, 'f', -1, 64)}
		}
		_ = out.Write(append(cells, cpu...))
	}
	out.Flush()
	return out.Error()
}

// asText keeps a spreadsheet from taking a name for a formula.
func asText(cell string) string {
	if strings.ContainsAny(cmp.Or(cell, " ")[:1], "=+-@\t\r") {
		return "'" + cell
	}
	return cell
}
