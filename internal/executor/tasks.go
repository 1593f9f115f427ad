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
	// Under quotas, a task's pod gets these millicores, and the quota of memory divided by taskMemoryShare, but no less
	// than minTaskMemory.
	buildCPU, checkCPU = 2000, 1000
	taskMemoryShare    = 6
	minTaskMemory      = 1 << 30
	// A new tenant is added to the builder and to the executor in parallel, so its build can arrive first. The build
	// then looks for its tenant every arrivalPeriod, for up to arrivalTimeout.
	arrivalTimeout = 2 * time.Second
	arrivalPeriod  = 10 * time.Millisecond
)

// TaskBackend runs builds and checks.
type TaskBackend interface {
	task.Runner
	// Toolchain returns what builds an environment's source.
	Toolchain(*fissionv1.Environment) (task.Toolchain, error)
	// TaskUse returns what a task takes of its tenant's quotas.
	TaskUse(task.Task) (quota.Use, error)
}

// TaskSizes returns the sizes of a task's container. beside is what the other containers of its pod take. A LimitCPU
// of 0 is no limit.
func TaskSizes(t task.Task, beside quota.Use) plan.Instances {
	sizes := SizesOf(&t.Plan)
	quotas := t.Plan.Quotas
	if sizes.LimitCPU > 0 {
		cpu := int64(checkCPU)
		if t.Env != nil {
			cpu = buildCPU
		}
		sizes.LimitCPU = max(plan.Cap(cpu, quotas.LimitsCPU)-beside.LimitsCPU, sizes.LimitCPU)
	}
	sizes.LimitMemory = t.Memory
	if quotas.LimitsMemory > 0 {
		share := min(max(quotas.LimitsMemory/taskMemoryShare, minTaskMemory), quotas.LimitsMemory)
		sizes.LimitMemory = min(max(share-beside.LimitsMemory, minMemory), t.Memory)
	}
	sizes.RequestMemory = sizes.LimitMemory / 8
	return sizes
}

// Tasks returns a backend that runs each task within its tenant's quotas.
func (e *Executor) Tasks(backend TaskBackend) TaskBackend { return quotaTasks{backend, e} }

type quotaTasks struct {
	TaskBackend
	executor *Executor
}

// RunTask fails with [task.ErrInterrupted] if a quota has stayed used up for a while, so that the waiting task holds up
// no other tenant's.
func (r quotaTasks) RunTask(ctx context.Context, job task.Task, result io.Writer) error {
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

func (r quotaTasks) run(ctx context.Context, t *tenantState, job task.Task, result io.Writer) error {
	p := t.policy.Load()
	job.Tenant, job.Plan = p.tenant, *p.plan
	use, err := r.TaskUse(job)
	if err != nil {
		return err
	}
	reservation, err := t.reserve(ctx, capacity.Request{
		Use: use, Task: true, Need: func() capacity.Need { return capacity.NeedFirst },
		OnShortage: func(s *quota.Shortage) {
			_, _ = fmt.Fprintln(job.Log, "Waiting for room in the tenant's quotas:", s)
		},
	})
	if err != nil {
		return err
	}
	var cleanups sync.WaitGroup
	job.EvictIdle = t.account.EvictIdle
	job.CleanUp = cleanups.Go
	err = r.TaskBackend.RunTask(ctx, job, result)
	reservation.MarkStopping()
	go func() {
		cleanups.Wait()
		reservation.Release()
	}()
	return err
}

// awaitTenant returns nil for a namespace that is no tenant, or is suspended.
func (e *Executor) awaitTenant(ctx context.Context, namespace string) *tenantState {
	began := time.Now()
	for ctx.Err() == nil && time.Since(began) < arrivalTimeout {
		if t := e.tenants.Get(namespace); t != nil && !t.suspended.Load() {
			return t
		}
		time.Sleep(arrivalPeriod)
	}
	return nil
}
