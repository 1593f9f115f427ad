package api

import "time"

// Requests is the answer to GET /functions/{name}/requests: a page of the function's request log, the newest first.
//
// Its query takes failed, slow, min_duration, request_id, revision, stage, since, limit and cursor.
type Requests struct {
	Requests []Request `json:"requests"`
	Next     string    `json:"next,omitempty" doc:"The cursor of the next page. Without it, there are no older requests"`
	LeftOut  int64     `json:"left_out" doc:"How many calls of the time that this page covers were not kept, under load"`
}

// Request is one call of a function.
type Request struct {
	Time       time.Time `json:"time" doc:"When the call arrived"`
	RequestID  string    `json:"request_id" doc:"Selects the call's lines in the log"`
	Method     string    `json:"method"`
	Path       string    `json:"path" doc:"Without the query"`
	Status     int       `json:"status"`
	DurationMS float64   `json:"duration_ms" doc:"From the call's arrival to the end of its answer"`
	Cold       bool      `json:"cold" doc:"Set if the call had to wait for a new instance"`
	Revision   int64     `json:"revision,omitempty"`
	Stage      string    `json:"stage,omitempty"`
	Failed     bool      `json:"failed" doc:"Set for a status of 500 or more, a refusal by Tenon, and a broken answer"`
	Component  string    `json:"component,omitempty" doc:"What failed: router, executor, function or timeout"`
	Reason     string    `json:"reason,omitempty" doc:"The kind of failure, such as function_timeout"`
	Cause      string    `json:"cause,omitempty" doc:"Why Tenon answered in the function's place, or cut its answer"`
}

// Metrics is the answer to GET /functions/{name}/metrics. It counts every call, whatever the request log has kept.
//
// Its query takes range: 1h by the minute, which is the default, 24h by the hour, or 30d by the day.
type Metrics struct {
	Range       string         `json:"range" enum:"1h,24h,30d"`
	StepSeconds int64          `json:"step_seconds" doc:"The length of a period"`
	Total       CallCounts     `json:"total"`
	Periods     []MetricPeriod `json:"periods" doc:"Every period of the range, the oldest first. The last is under way"`
}

// MetricPeriod is the calls that ended in one period.
type MetricPeriod struct {
	Start time.Time `json:"start"`
	CallCounts
}

// CallCounts sums up some calls. The percentiles are 0 if there is no call, and leave out those that were refused.
type CallCounts struct {
	Calls      int64   `json:"calls" doc:"All calls, including those that failed or were refused"`
	Errors     int64   `json:"errors" doc:"Calls with a status of 500 or more or a broken answer, whoever was at fault"`
	Refused    int64   `json:"refused" doc:"Calls that Tenon refused with a status below 500, such as 429"`
	ColdStarts int64   `json:"cold_starts"`
	P50MS      float64 `json:"p50_ms"`
	P95MS      float64 `json:"p95_ms"`
	P99MS      float64 `json:"p99_ms"`
}

// AllMetrics is the answer to GET /metrics, which takes the same query.
type AllMetrics struct {
	Functions map[string]Metrics `json:"functions" doc:"Every function of the tenant, by name"`
}
