package lease

import (
	"errors"
	"fmt"
	"strings"
)

// The reasons for which a call gets no instance although nothing is wrong with its function.
var (
	ErrNotFound  = errors.New("there is no such function")
	ErrQueueFull = errors.New("too many calls are waiting for this function")
	ErrTimeout   = errors.New("no instance of the function became free in time")
	ErrTenant    = errors.New("the function's tenant is not ready")
	// ErrQuota is wrapped with the quota's name, its limit and the tenant's use of it.
	ErrQuota = errors.New("a quota of the tenant is used up")
)

// DecodeError rebuilds an error that wrapped sentinel from its text, so that errors.Is works in another process.
func DecodeError(sentinel error, text string) error {
	return fmt.Errorf("%w%s", sentinel, strings.TrimPrefix(text, sentinel.Error()))
}

// Error says why a function does not run. The controller sends it to routers as JSON, under these field names.
type Error struct {
	// Reason is one word, for conditions and Events.
	Reason string
	// Public may be shown to any caller, so it holds no source code and no names.
	Public string
	// Detail is for the function's owner.
	Detail string
	// Own is set if the function is at fault: its runtime exited or ran out of memory. It is not set if the
	// function's pod, node or agent was lost.
	Own bool `json:",omitempty"`
	// File and Line say where in the function's code a load has failed, if that is known. File is relative to the
	// code's root.
	File string `json:",omitempty"`
	Line int    `json:",omitempty"`
}

func (e *Error) Error() string {
	if e.Public == "" {
		return e.Detail
	}
	return strings.TrimSuffix(e.Public+"\n"+e.Detail, "\n")
}
