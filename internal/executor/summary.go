package executor

import (
	"context"
	"errors"

	"github.com/tenon-faas/tenon/internal/call/lease"
)

// Summary returns what a function's log should say of an instance that did not start
// or load, or ended. It leaves out the instance's last output, which the log has, and
// is blank if the instance was only not wanted any more.
func Summary(err error) string {
	known, _ := errors.AsType[*lease.Error](err)
	switch {
	case err == nil || errors.Is(err, context.Canceled) || errors.Is(err, ErrInterrupted):
		return ""
	case errors.Is(err, context.DeadlineExceeded):
		return "the function was still loading at the end of its SpecializationTimeout"
	case known != nil && known.Public != "":
		return known.Public
	}
	return "the function could not be loaded: " + err.Error()
}
