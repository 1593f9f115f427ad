package api

// The units of an Allowance.
const (
	UnitCount      = "count"
	UnitBytes      = "bytes"
	UnitMillicores = "millicores"
	UnitSeconds    = "seconds"
	UnitGBSeconds  = "GB-seconds"
	UnitCPUSeconds = "CPU-seconds"
)

// Quota is the answer to GET /quota: every limit of a tenant, and what is used of each.
type Quota struct {
	Plan           string          `json:"plan"`
	Suspended      bool            `json:"suspended"`
	Capped         string          `json:"capped,omitempty" doc:"The monthly cap for which calls are refused"`
	Quotas         []Allowance     `json:"quotas" doc:"What the tenant may have at one time"`
	Monthly        []Allowance     `json:"monthly" doc:"What it may use in this calendar month, in UTC"`
	Limits         []Allowance     `json:"limits" doc:"The rest of the plan"`
	ResourceQuotas []ResourceQuota `json:"resource_quotas" doc:"Those that someone else has put into the namespace, which hold too"`
}

// Allowance is one limit, and what is used of it.
type Allowance struct {
	Name  string `json:"name" doc:"As in the operator's plans, or in the ResourceQuota"`
	Unit  string `json:"unit" enum:"count,bytes,millicores,seconds,GB-seconds,CPU-seconds"`
	Limit *int64 `json:"limit" doc:"null if there is none"`
	Used  *int64 `json:"used,omitempty" doc:"Left out where nothing counts it"`
}

// ResourceQuota is a Kubernetes ResourceQuota in the tenant's namespace that Tenon did not make.
type ResourceQuota struct {
	Name   string      `json:"name"`
	Quotas []Allowance `json:"quotas"`
}
