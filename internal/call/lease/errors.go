package lease

import (
	"errors"
	"strings"
)

// The reasons for which a call gets no instance though nothing is wrong with its function.
var (
	ErrNotFound  = errors.New("there is no such function")
	ErrQueueFull = errors.New("too many calls are waiting for this function")
	ErrNoRoom    = ErrTimeout
	ErrTenant    = errors.New("the function's tenant is not ready")
	// ErrQuota is wrapped with the quota's name, its limit and the use.
	ErrQuota = errors.New("a quota of the tenant is used up")
)

// Error says why a function does not run.
type Error struct {
	// Reason is one word, for conditions and Events.
	Reason string
	// Public may be shown to any caller, so it holds no source and no names.
	Public string
	// Detail is for the function's owner.
	Detail string
	// Own is set if the function's runtime exited or ran out of memory, and not if its pod, node or agent was lost.
	Own bool `json:",omitempty"`
}

func (e *Error) Error() string {
	if e.Public == "" {
		return e.Detail
	}
	return strings.TrimSuffix(e.Public+"\n"+e.Detail, "\n")
}
