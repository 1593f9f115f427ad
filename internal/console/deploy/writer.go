// Package deploy creates, changes and deletes a tenant's functions, schedules and secrets, for the console.
//
// It keeps no state of its own. A function is a Function with its FunctionVersions, an HTTPTrigger and its
// FunctionSettings, so a function that kubectl made can be read and changed here too. Reads go to the API server, and
// not to a cache.
//
// A change of code or settings is prepared out of sight, as a version that is built and loaded. One write to the
// Function then publishes it. What a console leaves when it dies before that write is unreferenced, and package
// janitor collects it.
//
// Errors are an [apierror.Error], a [BuildingError], or those of the API server.
package deploy

import (
	"context"
	"io"
	"log/slog"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/fair"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/internal/console/versioning"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// Archives is the storage of code.
type Archives interface {
	versioning.Archives
	Usage(ctx context.Context, query blobs.UsageQuery) (blobs.Usage, error)
	Open(ctx context.Context, id string) (io.ReadCloser, error)
}

// Options configure a Writer. All but MemoryOverhead are required.
type Options struct {
	Client    client.Client
	Archives  Archives
	Observers Observers
	Loader    versions.Loader
	Logs      Logs
	Index     Index
	Plans     *tenant.Plans
	// MaxMemory is the most that a function may ask for, in bytes.
	MaxMemory int64
	// MemoryOverhead is what an instance takes of its tenant's quota on top of the function's memory, in bytes.
	MemoryOverhead int64
	Log            *slog.Logger
}

// Writer makes the changes that tenants ask the console for, within the limits of their plans.
type Writer struct {
	Objects
	Plans  *tenant.Plans
	Loader versions.Loader

	maxMemory, memoryOverhead int64
	// tenantLocks has one lock for each tenant's name. It is held for writes, and never for a build or a load.
	tenantLocks fair.KeyedLock
	// deployLocks has one lock for each function, which is taken before the tenant's. It is held for a load, so that
	// each deploy starts from the result of the last. A rollback or a delete does not wait for it.
	deployLocks fair.KeyedLock
	// stageLocks has one lock for each stage, which is taken between those two. A stage has one trial at a time.
	stageLocks fair.KeyedLock
}

// NewWriter returns a Writer.
func NewWriter(opts Options) *Writer {
	return &Writer{
		Objects: Objects{
			Client: opts.Client, Index: opts.Index, Archives: opts.Archives,
			Observers: opts.Observers, Logs: opts.Logs, Log: opts.Log,
		},
		Plans:          opts.Plans,
		Loader:         opts.Loader,
		maxMemory:      opts.MaxMemory,
		memoryOverhead: opts.MemoryOverhead,
	}
}

// withTenantLock runs a change, and runs it again after a conflict. A tenant's changes run one at a time, so that
// quotas hold and changes seldom conflict. The lock is of this process: between replicas, resource versions decide.
func (w *Writer) withTenantLock(ctx context.Context, t tenant.Tenant, change func(context.Context) error) error {
	return w.onceWithTenantLock(ctx, t, func(ctx context.Context) error {
		return retryOnConflict(func() error { return change(ctx) })
	})
}

// onceWithTenantLock is withTenantLock for writes that rest on an earlier read, and so cannot simply be repeated.
func (w *Writer) onceWithTenantLock(ctx context.Context, t tenant.Tenant, change func(context.Context) error) error {
	unlock, err := w.tenantLocks.Take(ctx, t.Name)
	if err != nil {
		return err
	}
	defer unlock()
	ctx, cancel := detach(ctx)
	defer cancel()
	return change(ctx)
}
