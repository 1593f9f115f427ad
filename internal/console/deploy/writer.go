// Package deploy creates, changes and deletes a tenant's functions, schedules and secrets, for the console.
//
// It keeps no state of its own. A function is a Function, its Package, an HTTPTrigger and its FunctionSettings, so a
// function that kubectl made can be read and changed here too. Reads go to the API server, and not to a cache.
//
// A change takes several writes. They are ordered so that, wherever the console dies, the change has either taken
// effect or can be undone, and package janitor then does the rest.
//
// Errors are an [apierror.Error], or those of the API server.
package deploy

import (
	"context"
	"io"
	"log/slog"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/fair"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// Archives is the storage of code.
type Archives interface {
	Releaser
	PutWithin(ctx context.Context, q blobs.Quota, content *io.SectionReader) (id, sum string, err error)
	Usage(ctx context.Context, query blobs.UsageQuery) (blobs.Usage, error)
	Open(ctx context.Context, id string) (io.ReadCloser, error)
}

// Options configure a Writer. All but MemoryOverhead are required.
type Options struct {
	Client    client.Client
	Archives  Archives
	Observers Observers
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
	Plans *tenant.Plans

	archives                  Archives
	maxMemory, memoryOverhead int64
	// tenantLocks has one lock for each tenant's name.
	tenantLocks fair.KeyedLock
}

// NewWriter returns a Writer.
func NewWriter(opts Options) *Writer {
	return &Writer{
		Objects: Objects{
			Client: opts.Client, Index: opts.Index, Releaser: opts.Archives,
			Observers: opts.Observers, Logs: opts.Logs, Log: opts.Log,
		},
		Plans:          opts.Plans,
		archives:       opts.Archives,
		maxMemory:      opts.MaxMemory,
		memoryOverhead: opts.MemoryOverhead,
	}
}

// withTenantLock runs a change, and runs it again after a conflict. A tenant's changes run one at a time, so that
// quotas hold and changes seldom conflict. The lock is of this process: between replicas, resource versions decide.
func (w *Writer) withTenantLock(ctx context.Context, t tenant.Tenant, change func(context.Context) error) error {
	unlock, err := w.tenantLocks.Take(ctx, t.Name)
	if err != nil {
		return err
	}
	defer unlock()
	ctx, cancel := detach(ctx)
	defer cancel()
	return retryOnConflict(func() error { return change(ctx) })
}
