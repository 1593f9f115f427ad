// Package janitor deletes expired functions, and finishes the changes of a console that has died.
package janitor

import (
	"context"
	"log/slog"

	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/console/deploy"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// Options configure a Janitor. All are required.
type Options struct {
	Cluster   *kube.Cluster
	Archives  deploy.Archives
	Observers deploy.Observers
	Logs      deploy.Logs
	Index     deploy.Index
	Log       *slog.Logger
}

// Janitor is a part of each tenant.
type Janitor struct {
	*deploy.Janitor
	service *deploy.Service
}

// New must be called before the cluster runs.
func New(o Options) *Janitor {
	service := deploy.NewWriter(deploy.Options{
		Client: o.Cluster.Client, Archives: o.Archives, Observers: o.Observers, Logs: o.Logs, Index: o.Index, Log: o.Log,
	})
	return &Janitor{deploy.NewJanitor(o.Cluster, service), service}
}

// Expire deletes a function if its stored settings say that its time is up.
func (j *Janitor) Expire(ctx context.Context, t tenant.Tenant, name string) error {
	return j.service.Expire(ctx, t, name)
}
