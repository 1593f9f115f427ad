package executor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/tenant/quota"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/executor/capacity"
	"github.com/tenon-faas/tenon/internal/instance/task"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

const (
	// Under quotas a task's pod gets these millicores, and a share of the memory, but no less than leastTaskMemory.
	buildCPU, checkCPU = 2000, 1000
	taskMemoryShare    = 6
	leastTaskMemory    = 1 << 30
	// A tenant's parts hear of it side by side, so its builds can be here first by up to arrivalPatience.
	arrivalPatience, arrivalPeriod = 2 * time.Second, 10 * time.Millisecond
)

// TaskBackend runs builds and checks.
type TaskBackend interface {
	task.Runner
	// Toolchain returns what builds an environment's source.
	Toolchain(*fissionv1.Environment) (task.Toolchain, error)
	// TaskUse returns what a task takes of its tenant's quotas.
	TaskUse(task.Task) (quota.Use, error)
}

// TaskSizes returns those of a task whose pod also holds beside. A LimitCPU of 0 is none.
func TaskSizes(t task.Task, beside quota.Use) plan.Instances {
	sizes, quotas := SizesOf(&t.Plan), t.Plan.Quotas
	if sizes.LimitCPU > 0 {
		cpu := int64(checkCPU)
		if t.Env != nil {
			cpu = buildCPU
		}
		sizes.LimitCPU = max(plan.Cap(cpu, quotas.LimitsCPU)-beside.LimitsCPU, sizes.LimitCPU)
	}
	if sizes.LimitMemory = t.Memory; quotas.LimitsMemory > 0 {
		share := min(max(quotas.LimitsMemory/taskMemoryShare, leastTaskMemory), quotas.LimitsMemory)
		sizes.LimitMemory = min(max(share-beside.LimitsMemory, minMemory), t.Memory)
	}
	sizes.RequestMemory = sizes.LimitMemory / 8
	return sizes
}

// Tasks returns a backend that runs each task within its tenant's quotas.
func (e *Executor) Tasks(backend TaskBackend) TaskBackend { return tasks{backend, e} }

type tasks struct {
	TaskBackend
	executor *Executor
}

// RunTask is interrupted if a quota has had no room for a while, so that the task holds up no other tenant's.
func (r tasks) RunTask(ctx context.Context, job task.Task, result io.Writer) error {
	t := r.executor.awaitTenant(ctx, job.Tenant.Name)
	if t == nil {
		return fmt.Errorf("%w: its tenant is not active", task.ErrInterrupted)
	}
	running, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.life, cancel)()
	err := r.run(running, t, job, result)
	switch {
	case err != nil && t.life.Err() != nil:
		return fmt.Errorf("%w: its tenant is no longer active", task.ErrInterrupted)
	case errors.Is(err, lease.ErrQuota):
		return fmt.Errorf("%w: %w", task.ErrInterrupted, err)
	}
	return err
}

func (r tasks) run(ctx context.Context, t *tenantState, job task.Task, result io.Writer) error {
	now := t.terms.Load()
	job.Tenant, job.Plan = now.tenant, *now.plan
	use, err := r.TaskUse(job)
	if err != nil {
		return err
	}
	room, err := t.reserve(ctx, capacity.Claim{
		Use: use, Task: true, Need: func() capacity.Need { return capacity.First },
		HeldUp: func(s *quota.Shortage) {
			_, _ = fmt.Fprintln(job.Log, "Waiting for room in the tenant's quotas:", s)
		},
	})
	if err != nil {
		return err
	}
	var cleanups sync.WaitGroup
	job.MakeRoom, job.Afterwards = t.account.MakeRoom, cleanups.Go
	err = r.TaskBackend.RunTask(ctx, job, result)
	room.Stopping()
	go func() {
		cleanups.Wait()
		room.Release()
	}()
	return err
}

// awaitTenant returns nil for a namespace that is no tenant, or is suspended.
func (e *Executor) awaitTenant(ctx context.Context, namespace string) *tenantState {
	for began := time.Now(); ctx.Err() == nil && time.Since(began) < arrivalPatience; time.Sleep(arrivalPeriod) {
		if t := e.tenants.Get(namespace); t != nil && !t.suspended.Load() {
			return t
		}
	}
	return nil
}
