package console

import (
	"cmp"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/console/api"
	"github.com/tenon-faas/tenon/internal/record/requests"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

func (s *Server) addRequests() {
	addJSON(s, operation{
		id: "getRequests", method: http.MethodGet, path: functionPath + "/requests", needs: needRead,
		memory:  requests.TenantBytes + readMemory,
		summary: "Get a function's request log, the newest call first",
		params: []*huma.Param{
			param("query", "failed", "boolean", "Only calls that failed, or that Tenon refused"),
			param("query", "slow", "boolean", "Only calls that took a second or more"),
			param("query", "min_duration", "string", "Only calls that took this long or more, such as 250ms"),
			param("query", "request_id", "string", "Only calls with this X-Fission-Request-ID"),
			param("query", "revision", "integer", "Only calls that this revision has served"),
			param("query", "stage", "string", "Only calls of this stage, such as production"),
			param("query", "since", "string", "A time in RFC 3339, a date, or a time ago such as 10m or 7d"),
			param("query", "limit", "integer", "How many calls: 100 by default, and 1,000 at most"),
			param("query", "cursor", "string", "The field next of the previous page"),
		},
	}, s.getRequests)
	ranges := []*huma.Param{
		param("query", "range", "string", "1h by the minute, which is the default, 24h by the hour, or 30d by the day"),
	}
	addJSON(s, operation{
		id: "getMetrics", method: http.MethodGet, path: functionPath + "/metrics", needs: needRead, params: ranges,
		summary: "Get a function's calls, errors, cold starts and percentiles, by period",
	}, s.getMetrics)
	addJSON(s, operation{
		id: "getAllMetrics", method: http.MethodGet, path: "/metrics", needs: needRead, params: ranges,
		memory: bulkMemory, summary: "Get every function's calls, errors, cold starts and percentiles, by period",
	}, s.getAllMetrics)
}

func (s *Server) getRequests(r *request, _ *none) (api.Requests, error) {
	now := time.Now()
	q, err := requests.ParseQuery(r.URL.Query(), now)
	if err != nil {
		return api.Requests{}, err
	}
	q.Key, err = s.keyOf(r)
	if err != nil {
		return api.Requests{}, err
	}
	keep := plan.Cap(s.LogRetention, s.Functions.Plans.Of(r.tenant).LogRetention)
	if keep > 0 && now.Sub(q.Since) > keep {
		q.Since = now.Add(-keep) // older entries may not have been purged yet
	}
	page, err := s.Requests.Read(r.ctx, q)
	out := api.Requests{Requests: []api.Request{}, Next: page.Next, LeftOut: page.LeftOut}
	for _, entry := range page.Entries {
		out.Requests = append(out.Requests, requestOf(entry))
	}
	return out, err
}

// keyOf identifies the function that a request names.
func (s *Server) keyOf(r *request) (requests.Key, error) {
	fn, err := s.Functions.Find(r.ctx, r.tenant, r.name())
	if err != nil {
		return requests.Key{}, err
	}
	return requests.Key{Tenant: r.tenant.UID, Function: fn.UID}, nil
}

func requestOf(e requests.Entry) api.Request {
	return api.Request{
		Time:       e.Time,
		RequestID:  e.ID,
		Method:     e.Method,
		Path:       e.Path,
		Status:     e.Status,
		DurationMS: milliseconds(e.Duration),
		Cold:       e.Cold,
		Revision:   e.Revision,
		Stage:      e.Stage,
		Failed:     e.Outcome != requests.Served,
		Component:  e.Component,
		Reason:     e.Reason,
		Cause:      e.Cause,
	}
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

func (s *Server) getMetrics(r *request, _ *none) (api.Metrics, error) {
	span, err := r.metricsRange()
	if err != nil {
		return api.Metrics{}, err
	}
	key, err := s.keyOf(r)
	if err != nil {
		return api.Metrics{}, err
	}
	metrics, err := s.Requests.Metrics(r.ctx, key, span)
	return metricsOf(metrics), err
}

func (s *Server) getAllMetrics(r *request, _ *none) (api.AllMetrics, error) {
	out := api.AllMetrics{Functions: map[string]api.Metrics{}}
	span, err := r.metricsRange()
	if err != nil {
		return out, err
	}
	uncalled := metricsOf(requests.NoMetrics(span, time.Now()))
	names := map[types.UID]string{}
	err = s.Functions.Each(r.ctx, r.tenant, &fissionv1.FunctionList{}, func(fn client.Object) error {
		names[fn.GetUID()] = fn.GetName()
		out.Functions[fn.GetName()] = uncalled
		return nil
	})
	if err != nil {
		return out, err
	}
	err = s.Requests.EachMetrics(r.ctx, r.tenant.UID, span, func(function types.UID, metrics requests.Metrics) {
		if name, exists := names[function]; exists {
			out.Functions[name] = metricsOf(metrics)
		}
	})
	return out, err
}

func (r *request) metricsRange() (requests.Range, error) {
	all := requests.Ranges()
	name := cmp.Or(r.URL.Query().Get("range"), all[0].Name)
	for _, span := range all {
		if span.Name == name {
			return span, nil
		}
	}
	return requests.Range{}, apierror.Invalid("range is %.80q; use 1h, 24h or 30d", name)
}

func metricsOf(m requests.Metrics) api.Metrics {
	out := api.Metrics{Range: m.Range.Name, StepSeconds: int64(m.Range.Step.Seconds()), Total: countsOf(m.Total)}
	for _, p := range m.Periods {
		out.Periods = append(out.Periods, api.MetricPeriod{Start: p.Start, CallCounts: countsOf(p.Counts)})
	}
	return out
}

func countsOf(c requests.Counts) api.CallCounts {
	return api.CallCounts{
		Calls:      c.Calls,
		Errors:     c.Failed,
		Refused:    c.Refused,
		ColdStarts: c.ColdStarts,
		P50MS:      milliseconds(c.Percentile(50)),
		P95MS:      milliseconds(c.Percentile(95)),
		P99MS:      milliseconds(c.Percentile(99)),
	}
}
