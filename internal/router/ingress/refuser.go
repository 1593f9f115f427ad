package ingress

import (
	"context"
	"errors"
	"log/slog"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/tenant"
)

var errNoIngresses = errors.New("tenon serve has none. Point a proxy of your own at the router")

// Refuser takes the place of the [Controller] in `tenon serve`, whose API has no Ingresses. It says so in the status of
// each trigger that asks for one. It implements [tenant.Part].
type Refuser struct {
	cluster *kube.Cluster
	tenants tenant.Table[tenant.Tenant]
	writes  *work.Queue[types.NamespacedName]
}

// NewRefuser returns a refuser with no tenants. It must be called before the cluster runs.
func NewRefuser(cluster *kube.Cluster, log *slog.Logger) *Refuser {
	r := &Refuser{cluster: cluster}
	r.writes = work.NewQueue(work.Options{Workers: 4, Log: log}, r.write)
	cluster.HTTPTriggers.OnChange(r.queueWrite)
	return r
}

// Run works until ctx ends.
func (r *Refuser) Run(ctx context.Context) { r.writes.Run(ctx) }

// Add brings the status of t's triggers up to date, and keeps it so.
func (r *Refuser) Add(_ context.Context, t tenant.Tenant) error {
	r.tenants.Put(t.Name, &t)
	for _, trigger := range r.cluster.HTTPTriggers.In(t.Name) {
		r.queueWrite(t.Name, trigger.Name)
	}
	return nil
}

// Remove stops the writes to t's triggers.
func (r *Refuser) Remove(_ context.Context, t tenant.Tenant) error {
	r.tenants.Take(t.Name)
	return nil
}

func (r *Refuser) queueWrite(namespace, name string) {
	if involvesIngress(r.cluster.HTTPTriggers.Get(namespace, name)) {
		r.writes.Add(types.NamespacedName{Namespace: namespace, Name: name})
	}
}

// write puts the refusal in a trigger's status, or clears it once the trigger asks for no Ingress.
func (r *Refuser) write(ctx context.Context, key types.NamespacedName) error {
	trigger := r.cluster.HTTPTriggers.Get(key.Namespace, key.Name)
	if trigger == nil || r.tenants.Get(key.Namespace) == nil {
		return nil
	}
	var verdict kube.Verdict
	if trigger.Spec.CreateIngress {
		verdict = notMade(errNoIngresses)
	}
	return writeStatus(ctx, r.cluster, trigger, verdict)
}
