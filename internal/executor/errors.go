package executor

import (
	"errors"
	"fmt"
	"strings"

	"github.com/tenon-faas/tenon/internal/call/lease"
)

// The reasons for which a call gets no instance though nothing is wrong with its function.
var (
	ErrNotFound  = errors.New("there is no such function")
	ErrQueueFull = errors.New("too many calls are waiting for this function")
	ErrNoRoom    = lease.ErrTimeout
	ErrTenant    = errors.New("the function's tenant is not ready")
	// ErrQuota is wrapped with the quota's name, its limit and the use.
	ErrQuota = errors.New("a quota of the tenant is used up")
)

var errSuspended = fmt.Errorf("%w: it is suspended", ErrTenant)

// ErrInterrupted is a backend's word for a start that someone else cut short. It is only tried again.
var ErrInterrupted = errors.New("the instance was deleted before it was ready")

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
