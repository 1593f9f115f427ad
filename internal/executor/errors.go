package executor

import (
	"errors"
	"fmt"

	"github.com/tenon-faas/tenon/internal/call/lease"
)

var errSuspended = fmt.Errorf("%w: it is suspended", lease.ErrTenant)

// ErrInterrupted is a backend's word for a start that someone else cut short. It is only tried again.
var ErrInterrupted = errors.New("the instance was deleted before it was ready")
