package usage

import (
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/tenon-faas/tenon/internal/base/apierror"
)

// Route is the pattern of the operator's route, which a Reader serves.
const Route = "GET /usage"

// ServeHTTP serves the usage of any tenant, so it is for the operator only. It accepts the
// parameters of ParseQuery, and also "tenant" and "format" (json or csv).
func (r *Reader) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	params := request.URL.Query()
	q, err := ParseQuery(params, time.Now())
	q.Tenant = params.Get("tenant")
	format := params.Get("format")
	if format != "" && format != "json" && format != "csv" {
		err = apierror.Invalid("format is %.40q; use json or csv", format)
	}
	var report Report
	if err == nil {
		report, err = r.Read(request.Context(), q)
	}
	if refused, ok := errors.AsType[*apierror.Error](err); ok {
		if refused.Cause != nil {
			refused.Message += " (" + refused.Cause.Error() + ")"
		}
		refused.Write(w)
		return
	}
	if format == "csv" {
		w.Header().Set("Content-Type", "text/csv; charset=utf-8")
		_ = report.WriteCSV(w) // the caller has gone
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(report)
}
