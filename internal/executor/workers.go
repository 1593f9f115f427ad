package executor

import (
	"context"
	"time"

	"github.com/tenon-faas/tenon/internal/executor/idle"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// ReasonWorkerLost is the Reason of the [Instance.ExitReason] of an instance that has ended with its worker. That is no
// fault of its function's.
const ReasonWorkerLost = "WorkerLost"

// Sandbox describes an instance that a worker can run. The zero value stands for one that needs a pod.
type Sandbox struct {
	Language runtimes.Language
	// Image names the built-in runtime, and Name is the start of the instance's name.
	Image, Name string
	// Memory is the limit in bytes, and CPU the cap in millicores, or 0.
	Memory, CPU int64
	// Fresh asks for a new interpreter in place of a fork.
	Fresh bool
}

// Workers start instances as sandboxes, in pods that tenants share.
type Workers interface {
	Finder
	// Start returns a generic instance of template.Sandbox. It waits for a worker that is on its way. It returns
	// neither an instance nor an error if no worker can take the instance, which then needs a pod.
	Start(ctx context.Context, t tenant.Tenant, template Template) (Sandboxed, error)
	// Use counts one more function that would run in a worker of the language, until release is called. Neither
	// blocks.
	Use(language runtimes.Language) (release func())
}

// Sandboxed is an instance in a worker, which pauses it when it is idle.
type Sandboxed interface {
	Remote
	// SetIdlePolicy does not block. It is called before Load, and whenever the policy may have changed.
	SetIdlePolicy(IdlePolicy)
	// Leaving is closed when the instance's worker is draining, and another instance should take over its calls.
	Leaving() <-chan struct{}
}

// IdlePolicy says how long a sandboxed instance runs on after its last call.
type IdlePolicy struct {
	// PauseAfter is the time until it is paused. 0 is never.
	PauseAfter time.Duration
	// CallTimeout bounds the work that it has registered with waitUntil.
	CallTimeout time.Duration
	// Capped is set while the tenant is over a monthly cap, which leaves no time for such work.
	Capped bool
	// Denial is set if the instance gets no time for such work, and says why.
	Denial idle.Denial
}
