package invoke

// OutcomeHeader is how a router says what became of a stored or tracked call. No function can set it.
const OutcomeHeader = "X-Tenon-Outcome"

// The outcomes.
const (
	// Answered comes with the function's own answer.
	Answered = "answered"
	// Failed comes with a refusal that is the function's doing: it crashed, timed out, does not load or is gone.
	Failed = "failed"
	// Unsent comes with a refusal that is Tenon's own. The function has not seen the call.
	Unsent = "unsent"
)

// Stored is the whole of the Target for a call that was routed earlier. A router
// from before there were such calls then finds no tenant, and runs nothing.
type Stored struct {
	Tenant, TenantUID, Function string
	// Covered is how many bytes of the path the function does not see.
	Covered int
	// Anonymous is set if its caller had no credential, and the tenant has not replayed it. It runs no private function.
	Anonymous bool `json:",omitempty"`
	// Headers are added as Tenon's own. They are bytes, since a path's parameters need not be UTF-8.
	Headers [][2][]byte
}
