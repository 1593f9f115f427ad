package idle

import (
	"fmt"
	"time"
)

// WorkPollPeriod is how often an instance that runs on only for waitUntil work is asked whether the work is done.
const WorkPollPeriod = 100 * time.Millisecond

// Denial says why an instance gets no time for waitUntil work, in the words of the function's log.
type Denial string

// The denials.
const (
	Suspended Denial = "the tenant is suspended or removed"
	Deleted   Denial = "the function is deleted, or Tenon is stopping"
	Capped    Denial = "the tenant has reached a monthly cap"
	Evicted   Denial = "another instance needs the room"
)

// StopWaitLocked returns how long a closed instance runs on for its waitUntil work before this is called again, or 0 if
// it is due to be stopped.
func (p *Pauser) StopWaitLocked() time.Duration {
	return p.workWaitLocked(p.owner.StateLocked(), "stopped")
}

// workWaitLocked returns how long the instance runs on for its waitUntil work before it is asked again, or 0 if it
// runs on no longer. If work is then left undone, the function's log is told, with fate for what the instance is next.
func (p *Pauser) workWaitLocked(state State, fate string) time.Duration {
	if !p.sandbox.Pending() {
		return 0
	}
	why := string(state.Denial)
	if why == "" {
		if left := time.Until(state.WorkFrom.Add(state.CallTimeout)); left > 0 {
			return min(left, WorkPollPeriod)
		}
		why = fmt.Sprintf("the function's timeout of %s is over", state.CallTimeout)
	}
	if !p.noted.Equal(state.WorkFrom) {
		p.noted = state.WorkFrom
		p.sandbox.Note(fmt.Sprintf("the instance is %s with waitUntil work still pending, because %s", fate, why))
	}
	return 0
}
