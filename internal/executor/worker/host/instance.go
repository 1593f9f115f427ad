package host

import (
	"log/slog"

	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// instance is one sandbox, with the admission of calls in front of it.
type instance struct {
	id string
	// tenant has only its name and UID.
	tenant tenant.Tenant
	// memory is the limit in bytes.
	memory int64
	log    *slog.Logger
	// local is the sandbox, and idler pauses it. Both are nil until the sandbox has started.
	local executor.Local
	idler *idler
}

// close makes the instance take no more calls, and tells the controller. It does not block.
func (i *instance) close() {}

// closeIfIdle is close for an instance that has no open call. It reports whether the instance is now closed and has
// none.
func (i *instance) closeIfIdle() bool { return true }

// trim closes the connections to the runtime that no call uses. It does not block.
func (i *instance) trim() {}

// kill ends the sandbox at once, with whatever calls it has. It does not block. The calls fail with reason, which may
// be nil if there are none.
func (i *instance) kill(reason *lease.Error) {}
