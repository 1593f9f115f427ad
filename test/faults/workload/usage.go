package workload

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/tenon-faas/tenon/internal/record/usage"
	"github.com/tenon-faas/tenon/test/faults/history"
)

// UsageAPI is an admin listener that serves /usage, with the operator's token.
type UsageAPI struct{ URL, Token string }

// Usage returns the usage of all incarnations of a namespace.
func (w *Workload) Usage(ctx context.Context, usageAPI UsageAPI, namespace string) (report usage.Report, err error) {
	ctx, cancel := context.WithTimeout(ctx, kubeTimeout)
	defer cancel()
	url := usageAPI.URL + "/usage?from=7d&tenant=" + namespace
	a := w.send(ctx, http.MethodGet, url, nil, "Authorization", "Bearer "+usageAPI.Token)
	if err = a.want(http.StatusOK); err == nil {
		err = json.Unmarshal(a.body, &report)
	}
	return report, err
}

// ReadBills records what every tenant is charged for.
func (w *Workload) ReadBills(ctx context.Context, usageAPI UsageAPI) error {
	var bills []history.Bill
	for _, namespace := range w.Namespaces() {
		report, err := w.Usage(ctx, usageAPI, namespace)
		if err != nil {
			return err
		}
		for _, row := range report.Rows {
			bills = append(bills, history.Bill{
				TenantUID: string(row.TenantUID), Function: row.Function, Calls: row.Calls,
			})
		}
	}
	w.Write(func(h *history.History) { h.Bills = bills })
	return nil
}

// Flush returns once a router has stored the count of every call that had ended before.
//
// It calls the marker function and waits until that call is charged, twice. The first marker may be stored ahead of
// other counts of the same second, but the counts of a later second wait for all of those.
func (w *Workload) Flush(ctx context.Context, usageAPI UsageAPI, router string) error {
	var last error
	markers := func() (calls int64) {
		var report usage.Report
		report, last = w.Usage(ctx, usageAPI, w.steady.api.namespace())
		for _, row := range report.Rows {
			if row.Function == markerFunction {
				calls += row.Calls
			}
		}
		return calls
	}
	for range 2 {
		var before int64
		done := retryUntilDone(ctx, func() error {
			before = markers()
			if last == nil {
				c := w.steady.callAt(ctx, router, markerFunction)
				last = answer{c.Status, []byte(c.Text)}.want(http.StatusOK)
			}
			return last
		}) && retryUntilDone(ctx, func() error {
			if markers() <= before && last == nil {
				last = errors.New("it is not charged")
			}
			return last
		})
		if !done {
			return fmt.Errorf("a marker at %s: %w", router, last)
		}
	}
	return nil
}
