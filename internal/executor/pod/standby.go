package pod

import (
	"context"
	"encoding/json"
	"errors"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// StandbyLabel is the label that holds the language of a standby pod.
const StandbyLabel = "tenon.dev/standby"

// Standbys is what the backend needs for standby pods, which start before their tenant is known.
type Standbys struct {
	Namespace string
	Network   Network
	Owners    Owners
}

// Network maintains the NetworkPolicy of the standby pods.
type Network interface {
	// Enforce returns once the rules are in force.
	Enforce(context.Context) error
	// InForce reports whether the rules are still in force. It makes no request.
	InForce() bool
}

// Owners tells the routers which tenant a standby pod has been assigned to. A pod is named by its UID. The methods
// must not block.
type Owners interface {
	AssignPod(pod, namespace string, uid types.UID)
	ReleasePod(pod string)
}

// Anonymous implements [executor.Backend].
func (c *Config) Anonymous(template executor.Template) executor.Template {
	var s shape
	if json.Unmarshal([]byte(template.More), &s) != nil || s.Language == "" {
		return template
	}
	s.Labels, s.Annotations = map[string]string{StandbyLabel: string(s.Language)}, nil
	s.Spec.Containers[0].Name = string(s.Language)
	template.More = s.template().More
	return template
}

// StartStandby implements [executor.Backend].
func (b *Backend) StartStandby(
	ctx context.Context, template executor.Template, delayed func(*lease.Error),
) (executor.Standby, error) {
	if err := b.Standbys.Network.Enforce(ctx); err != nil {
		return nil, err
	}
	i, err := b.start(ctx, tenant.Tenant{Name: b.Standbys.Namespace}, template, delayed)
	if err != nil {
		return nil, err
	}
	go i.watchAgent()
	return i, nil
}

// Assign implements [executor.Standby]. The tenant reaches the agent's record with the load.
func (i *instance) Assign(t tenant.Tenant, _ executor.Template) error {
	if !i.backend.Standbys.Network.InForce() {
		return errors.New("the NetworkPolicy of the standby pods is not as it should be")
	}
	i.record.Claimant, i.record.ClaimantUID = t.Name, t.UID
	i.assignTo(t.Name, t.UID)
	return nil
}

// assignTo makes a standby pod a tenant's until the pod is gone: its log goes to that tenant, and the routers take its
// calls for that tenant's.
func (i *instance) assignTo(namespace string, uid types.UID) {
	b := i.backend
	b.mu.Lock()
	defer b.mu.Unlock()
	i.tenant = uid
	if b.instances[i.key.Namespace][i.key.Name] == i {
		i.assignedTo = namespace
		b.Standbys.Owners.AssignPod(i.client.Endpoint.ID, namespace, uid)
	}
}
