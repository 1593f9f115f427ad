package lease

import "time"

// MaxLost is how many instances a call may lose before it fails. Without a bound, one call of a function whose
// instances load and then accept no connection would use up instances until its deadline.
const MaxLost = 10

// Attempt is one call's search for an instance, from its arrival through all its retries. It is passed by value, so
// that it costs a warm call no allocation.
type Attempt struct {
	arrived time.Time
	// number is the call's position among all that have joined its function's queue, counted from 1. It is 0 if the
	// call has not waited since it arrived or last lost an instance.
	number  uint64
	retried bool
	lost    int
}

// NewAttempt returns the attempt of a call that arrives now.
func NewAttempt() Attempt { return Attempt{arrived: time.Now()} }

// Arrived returns when the call first asked for an instance. Its deadline is counted from then.
func (a *Attempt) Arrived() time.Time { return a.arrived }

// Waited reports whether the call has been in the queue since it arrived or last lost an instance.
func (a *Attempt) Waited() bool { return a.number > 0 }

// Retry records that the request was not sent, and returns an error if the call must now fail.
//
// A call that is retried keeps its deadline and its position: it goes ahead of the calls that wait, even if the queue
// is full. lost says that the instance was broken, and counts towards [MaxLost]. It is false if the instance refused
// the call for a reason that another router's calls, or an outdated view, can explain.
func (a *Attempt) Retry(cause error, lost bool) error {
	a.retried = true
	if !lost {
		return nil
	}
	a.number = 0
	a.lost++
	if a.lost >= MaxLost {
		return &Error{Public: "the function takes no calls", Detail: cause.Error()}
	}
	return nil
}
