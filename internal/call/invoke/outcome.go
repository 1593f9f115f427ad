package invoke

// OutcomeHeader is how a router says what became of a stored or tracked call. No function can set it.
const OutcomeHeader = "X-Tenon-Outcome"

// The outcomes.
const (
	// Answered comes with the function's own answer.
	Answered = "answered"
	// Failed comes with a refusal that is the function's fault: it crashed, timed out, does not load or is gone.
	Failed = "failed"
	// Unsent comes with a refusal that is not the function's fault, such as a limit. The function has not seen the
	// whole call.
	Unsent = "unsent"
)

// Stored describes a call that was routed when it was stored. The rest of its Target stays blank, so that a router of a
// release without stored calls finds no tenant, and runs nothing.
type Stored struct {
	Tenant, TenantUID, Function string
	// Alias and Version are as in Target.
	Alias, Version string `json:",omitempty"`
	// Covered is how many leading bytes of the path the function does not see.
	Covered int
	// Anonymous is set if the caller had no credential, and the tenant has not replayed the call. Such a call never
	// runs a private function.
	Anonymous bool `json:",omitempty"`
	// Headers are added as Tenon's own. They are bytes, since a path's parameters need not be UTF-8.
	Headers [][2][]byte
}
