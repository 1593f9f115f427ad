package deploy

import (
	"log/slog"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/tenant"
)

// Writer makes, changes and deletes functions.
type Writer = Service

// Observers are the routers and the executor.
type Observers = Witnesses

// Options configure a Writer. All are required.
type Options struct {
	Client                    client.Client
	Archives                  Archives
	Observers                 Observers
	Logs                      Logs
	Index                     Index
	Plans                     *tenant.Plans
	MaxMemory, MemoryOverhead int64
	Log                       *slog.Logger
}

// NewWriter returns a Writer.
func NewWriter(o Options) *Writer {
	return &Service{
		Client: o.Client, Archives: o.Archives, Witnesses: o.Observers, Logs: o.Logs, Index: o.Index, Plans: o.Plans,
		MaxMemory: o.MaxMemory, MemoryBeside: o.MemoryOverhead, Log: o.Log,
	}
}
