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
	Rows []Row     `json:"rows" doc:"By time, tenant and function. A period without calls has none"`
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
	GBSeconds float64 `json:"gb_seconds"`
	Cost      float64 `json:"cost" doc:"At the prices that held when each call ended"`
	Currency  string  `json:"currency,omitempty" doc:"Left out if the plan had no prices"`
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
		row.Cost = roundCost(row.Cost + cost)
		last = k
	}
	slices.SortStableFunc(rows, func(a, b Row) int { return a.Start.Compare(b.Start) })
	return rows
}

func newReport(q Query, sums tally) Report {
	r := Report{From: q.From, To: q.To, By: q.By, Rows: sums.rows(), Cost: map[string]float64{}}
	for _, row := range r.Rows {
		r.Total.Add(row.Counts)
		if row.Currency != "" {
			r.Cost[row.Currency] = roundCost(r.Cost[row.Currency] + row.Cost)
		}
	}
	return r
}

// WriteCSV writes a header line and the rows. Cost is blank where the plan had no prices.
func (r Report) WriteCSV(w io.Writer) error {
	out := csv.NewWriter(w)
	_ = out.Write([]string{ // an error stays until Flush
		"start", "tenant", "tenant_uid", "function", "plan",
		"calls", "errors", "cold_starts", "duration_us", "gb_us", "bytes_out", "gb_seconds", "cost", "currency",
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
		_ = out.Write(append(cells, strconv.FormatFloat(row.GBSeconds, 'f', -1, 64), cost, row.Currency))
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
