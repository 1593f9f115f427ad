// Package serve is `tenon serve`: every role, and the Kubernetes API, in one process.
package serve

import (
	"io"
	"log/slog"
	"time"

	"github.com/tenon-faas/tenon/internal/build"
	"github.com/tenon-faas/tenon/internal/console"
	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/executor/standby"
	"github.com/tenon-faas/tenon/internal/record/billing"
	"github.com/tenon-faas/tenon/internal/record/logs"
	"github.com/tenon-faas/tenon/internal/router"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/internal/store/stream"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/trigger/queue"
)

// Config is what the flags of `tenon serve` set.
type Config struct {
	DataDir string
	// CacheDir holds what can be made again and is worth sharing between data
	// directories. Blank means the user's cache directory.
	CacheDir string

	ConsoleAddr, RouterAddr, AdminAddr, KubeAddr string
	Domain                                       string

	// PlansFile is blank for the built-in plans alone.
	PlansFile string
	Console   console.Config
	Policy    tenant.Policy

	MaxInstances, QueueDepth int
	Standby                  standby.Bounds
	Disk                     int64
	Router                   router.Settings
	Memory                   executor.Memory
	ShutdownGrace            time.Duration

	Builds   build.Settings
	Archives blobs.Settings
	Streams  stream.Settings
	Logs     logs.Settings
	Billing  billing.Settings
	Queues   queue.Settings

	// Example onboards an example tenant and calls it, once for a data directory.
	Example bool
	// Out takes what is meant for a person, and Log the rest.
	Out io.Writer
	Log *slog.Logger
}
