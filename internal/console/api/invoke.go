package api

// The headers of POST /functions/{name}/invoke.
const (
	// MethodHeader and PathHeader give the method and the path that the function sees.
	MethodHeader = "X-Invoke-Method"
	PathHeader   = "X-Invoke-Path"
	// StageHeader names the stage to call, and RevisionHeader the revision. Without either, production is called.
	StageHeader    = "X-Invoke-Stage"
	RevisionHeader = "X-Invoke-Revision"
	// LimitHeader lowers, for one call, how many bytes of the function's answer are returned.
	LimitHeader = "X-Invoke-Limit"
)

// Invoked is the answer to POST /functions/{name}/invoke: the function's own answer, wrapped in JSON.
type Invoked struct {
	Status         int                 `json:"status"`
	RequestID      string              `json:"request_id" doc:"Selects the call's lines in the log"`
	LatencyMS      int64               `json:"latency_ms"`
	Cold           bool                `json:"cold" doc:"Set if the call had to wait for a new instance"`
	ResponseRaw    string              `json:"response_raw"`
	ResponseBase64 []byte              `json:"response_base64,omitempty" doc:"The body, if it is not UTF-8"`
	Headers        map[string][]string `json:"headers"`
	Truncated      bool                `json:"truncated,omitempty" doc:"Set if the body was over the limit"`
}
