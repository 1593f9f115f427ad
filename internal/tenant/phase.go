package tenant

import (
	"slices"
	"time"
)

// Phase is where a tenant is in its life.
type Phase string

// The phases.
const (
	Discovered    Phase = "discovered"
	Registering   Phase = "registering"
	Active        Phase = "active"
	Suspended     Phase = "suspended"
	Failed        Phase = "failed"
	Deregistering Phase = "deregistering"
	Removed       Phase = "removed"
)

// Phases returns every phase, in the order of a tenant's life.
func Phases() []Phase {
	return []Phase{Discovered, Registering, Active, Suspended, Failed, Deregistering, Removed}
}

// leadsTo reports whether a tenant may go from the phase p to next.
func (p Phase) leadsTo(next Phase) bool {
	return slices.Contains(map[Phase][]Phase{
		Discovered:    {Registering},
		Registering:   {Active, Suspended, Failed},
		Active:        {Suspended, Failed, Deregistering},
		Suspended:     {Active, Failed, Deregistering},
		Failed:        {Active, Suspended, Deregistering},
		Deregistering: {Removed, Failed},
		Removed:       {Discovered, Deregistering}, // the latter when a namespace left serving is deleted
	}[p], next)
}

// PartState is what one part reports about one tenant.
type PartState string

// The states of a part.
const (
	PartPending PartState = "pending"
	PartReady   PartState = "ready"
	PartFailed  PartState = "failed"
	PartRemoved PartState = "removed"
)

// Status is a tenant as the operator sees it.
type Status struct {
	Name   string       `json:"name"`
	Phase  Phase        `json:"phase"`
	Source Source       `json:"source"`
	Plan   string       `json:"plan"`
	Parts  []PartStatus `json:"parts"`
	// Since is when the namespace last became a tenant.
	Since time.Time `json:"since,omitzero"`
	// ChangedAt is when the tenant entered its phase.
	ChangedAt time.Time `json:"changed_at"`
	// RetryAt is when a failed tenant is tried again. Only the leader knows.
	RetryAt time.Time `json:"retry_at,omitzero"`
}

// PartStatus is one part's state and last error.
type PartStatus struct {
	Name  string    `json:"name"`
	State PartState `json:"state"`
	Error string    `json:"error,omitempty"`
}

// Problems returns "part: error" for each part that failed.
func (s *Status) Problems() []string {
	var problems []string
	for _, part := range s.Parts {
		if part.State == PartFailed {
			problems = append(problems, part.Name+": "+part.Error)
		}
	}
	return problems
}
