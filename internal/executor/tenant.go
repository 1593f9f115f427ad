package executor

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/executor/capacity"
	"github.com/tenon-faas/tenon/internal/record/telemetry"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// tenantState is one tenant's functions and pools. A tenant gets a new one when it is suspended or resumed.
type tenantState struct {
	*Executor
	// These fields of the tenant never change. policy has the tenant as it is now.
	name    string
	uid     types.UID
	console bool
	guards  *tenant.Guards
	policy  atomic.Pointer[policy]

	account *capacity.Account
	series  *telemetry.TenantStarts
	// suspended is never cleared.
	suspended atomic.Bool
	// life ends when the tenant's instances must stop, busy or not.
	life context.Context
	kill context.CancelFunc
	// grace ends when the instances that have no call get no more time for background work.
	grace    context.Context
	endGrace context.CancelFunc
	// busy counts the instances, and the goroutines that start them.
	busy sync.WaitGroup

	// stale names the Functions whose objects have changed since they were synced.
	stale nameSet

	// syncMu lets one sync run at a time, and guards the fields from here to found.
	syncMu sync.Mutex
	// pools holds a pool for each environment, and functionsPerEnv counts the functions that use each.
	pools           map[string]*pool
	functionsPerEnv map[string]int
	closed          bool
	// plan and standby are those of the policy that the pools and functions were last synced with.
	plan    *plan.Plan
	standby bool
	// synced is false until the first sync is over.
	synced bool
	// found holds the orphans that the first sync can adopt.
	found []Found

	// functionsMu guards the fields below. Only a sync writes them, so a sync may read them without this lock.
	functionsMu sync.RWMutex
	// families holds each Function's functions by its name. functions holds the same by the names of their keys.
	families  map[string]family
	functions map[string]*function
}

// newTenantState takes over the account and the series of the tenant's previous state, which may be nil.
func newTenantState(e *Executor, p *policy, previous *tenantState) *tenantState {
	t := p.tenant
	state := &tenantState{
		Executor: e, name: t.Name, uid: t.UID, console: t.Console, guards: t.Guards,
		account: e.ledger.Open(), series: &telemetry.TenantStarts{},
	}
	if previous != nil {
		state.account, state.series = previous.account, previous.series
	}
	state.policy.Store(p)
	state.suspended.Store(t.Suspended)
	state.account.SetQuotas(p.plan.Quotas)
	state.life, state.kill = context.WithCancel(context.Background())
	state.grace, state.endGrace = context.WithCancel(state.life)
	if !t.Suspended {
		for _, finder := range e.finders {
			state.found = append(state.found, finder.Find(t)...)
		}
	}
	return state
}

func (t *tenantState) function(name string) *function {
	t.functionsMu.RLock()
	defer t.functionsMu.RUnlock()
	return t.functions[name]
}

// family returns nil if the tenant has no such Function.
func (t *tenantState) family(name string) family {
	t.functionsMu.RLock()
	defer t.functionsMu.RUnlock()
	return t.families[name]
}

// awaitGuards returns nil once the tenant's access rules and isolation are in place. No instance may start before.
func (t *tenantState) awaitGuards(ctx context.Context) error {
	if err := t.guards.Wait(ctx); err != nil {
		return fmt.Errorf("%w: %w", lease.ErrTenant, err)
	}
	return nil
}

// revoke is close for a tenant that may run nothing any more. Running calls get time to finish, but background work
// gets none.
func (t *tenantState) revoke() {
	t.endGrace()
	t.close(removalGrace)
}

// close retires every instance, kills those that are left after grace, and returns when all are gone.
func (t *tenantState) close(grace time.Duration) {
	t.syncMu.Lock()
	t.closed = true
	t.syncFamiliesLocked(nil)
	t.syncPoolsLocked(nil)
	t.syncMu.Unlock()
	defer t.kill()
	timer := time.AfterFunc(grace, t.kill)
	defer timer.Stop()
	t.busy.Wait()
}
