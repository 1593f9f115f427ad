package api

import "time"

// NewSchedule is the body of POST /timetriggers.
type NewSchedule struct {
	Name         string  `json:"name"`
	FunctionName string  `json:"functionName"`
	Cron         string  `json:"cron" doc:"Five fields, six with seconds first, @hourly or @every 10m; CRON_TZ=Europe/Paris may come first"`
	Method       *string `json:"method,omitempty" doc:"POST by default"`
	Subpath      *string `json:"subpath,omitempty"`
	Stage        *string `json:"stage,omitempty" doc:"The stage that it calls. production by default"`
}

// ScheduleChanges is the body of PUT /timetriggers/{name}. A field that is left out stays as it is.
type ScheduleChanges struct {
	Name         string  `json:"name,omitempty" doc:"It cannot be changed"`
	FunctionName string  `json:"functionName,omitempty"`
	Cron         string  `json:"cron,omitempty"`
	Method       *string `json:"method,omitempty"`
	Subpath      *string `json:"subpath,omitempty"`
	Stage        *string `json:"stage,omitempty" doc:"The stage that it calls. production by default"`
}

// Schedule is a TimeTrigger. Its times are in the schedule's own time zone.
type Schedule struct {
	Name       string      `json:"name"`
	Namespace  string      `json:"namespace"`
	Cron       string      `json:"cron"`
	Method     string      `json:"method"`
	Subpath    string      `json:"subpath"`
	Function   string      `json:"function"`
	Stage      string      `json:"stage" doc:"Blank if kubectl has made it call one revision"`
	Timezone   string      `json:"timezone"`
	LastRun    *time.Time  `json:"last_run"`
	LastResult string      `json:"last_result" doc:"The status that the function answered, or why it did not"`
	NextRun    *time.Time  `json:"next_run"`
	NextRuns   []time.Time `json:"next_runs" doc:"The next five"`
	Message    string      `json:"message" doc:"Why it does not run, or not as often"`
	Raw        Object      `json:"raw" doc:"The TimeTrigger object"`
}

// UpdatedSchedule is the answer to PUT /timetriggers/{name}.
type UpdatedSchedule struct {
	Updated bool     `json:"updated"`
	Trigger Schedule `json:"trigger"`
}
