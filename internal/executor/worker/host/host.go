// Package host is the process in a worker's pod. It runs the instances of many tenants as sandboxes, on the orders of
// the leading controller, and admits the routers' calls to each of them as a pod's agent does.
package host

import (
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tenon-faas/tenon/internal/instance/runtimes"
)

// Options configure a worker.
type Options struct {
	Language runtimes.Language
	// Pod is the UID of the worker's pod.
	Pod string
	// CredentialsDir is where the workers' Secret is mounted.
	CredentialsDir string
	// ScratchDir is for the code and the sockets. What is in it is lost at a start.
	ScratchDir string
	// RouterAddr is the host and port of the routers' Service.
	RouterAddr string
	// MaxInstances bounds the sandboxes, and Memory the bytes that they hold together with the worker itself.
	MaxInstances int
	Memory       int64
	// InstanceDisk is how many bytes an instance may keep in /tmp.
	InstanceDisk int64
	// ShutdownGrace is how long a worker that is told to stop lets calls run on.
	ShutdownGrace time.Duration
	Metrics       prometheus.Registerer
	Log           *slog.Logger
}
