package app

import (
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tenon-faas/tenon/internal/build"
	"github.com/tenon-faas/tenon/internal/executor/standby"
	"github.com/tenon-faas/tenon/internal/record/billing"
	"github.com/tenon-faas/tenon/internal/record/logs"
	"github.com/tenon-faas/tenon/internal/store/stream"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/trigger/queue"
)

// Settings are set by the flags that `tenon serve` and `tenon controller` share.
type Settings struct {
	// Domain gives each tenant the host <namespace>.<Domain>. Only `tenon serve` may leave it blank.
	Domain string
	Policy tenant.Policy

	// MaxInstances bounds the instances of all tenants together. In `tenon serve`, 0 is as many as the machine allows.
	MaxInstances int
	Standby      standby.Bounds

	Builds  build.Settings
	Streams stream.Settings
	Logs    logs.Settings
	Billing billing.Settings
	Queues  queue.Settings
}

// Process holds what all the parts of one process share.
type Process struct {
	Plans   *tenant.Plans
	Metrics *prometheus.Registry
	Log     *slog.Logger
}
