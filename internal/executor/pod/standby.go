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

// StandbyLabel has the runtime of a standby pod.
const StandbyLabel = "tenon.dev/standby"

// Standbys is what the pods need that start before their tenant is known.
type Standbys struct {
	Namespace string
	Network   Network
	Claims    Claims
}

// Network holds the standby pods to their rules.
type Network interface {
	// Enforce returns once the rules are in force.
	Enforce(context.Context) error
	// InForce reports whether they still are. It makes no request.
	InForce() bool
}

// Claims tells the routers whose a standby pod is, by its UID. The methods must not block.
type Claims interface {
	Claim(pod, namespace string, uid types.UID)
	Release(pod string)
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
func (b *Backend) StartStandby(ctx context.Context, template executor.Template, delayed func(*lease.Error)) (executor.Standby, error) {
	if err := b.Standbys.Network.Enforce(ctx); err != nil {
		return nil, err
	}
	i, err := b.start(ctx, tenant.Tenant{Name: b.Standbys.Namespace}, template, delayed)
	if err != nil {
		return nil, err
	}
	go i.follow()
	return i, nil
}

// Assign implements [executor.Standby]. The agent's record has the tenant from the load on.
func (i *instance) Assign(t tenant.Tenant, _ executor.Template) error {
	if !i.backend.Standbys.Network.InForce() {
		return errors.New("the NetworkPolicy of the standby pods is not as it should be")
	}
	i.record.Claimant, i.record.ClaimantUID = t.Name, t.UID
	i.belongTo(t.Name, t.UID)
	return nil
}

// belongTo gives a tenant a standby pod's log, and its address at the routers, until the pod is gone.
func (i *instance) belongTo(namespace string, uid types.UID) {
	b := i.backend
	b.mu.Lock()
	defer b.mu.Unlock()
	if i.tenant = uid; b.instances[i.key.Namespace][i.key.Name] == i {
		i.claimant = namespace
		b.Standbys.Claims.Claim(i.client.Endpoint.ID, namespace, uid)
	}
}
