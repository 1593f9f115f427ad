package worker

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/auth"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// TenantOptions configure [Tenants]. All are required.
type TenantOptions struct {
	Plans *tenant.Plans
	// Key is the installation's.
	Key []byte
	// APIServer returns the public addresses of the Kubernetes API server.
	APIServer func() []netip.Addr
	// NeedsPods reports whether a namespace has a network that only a pod can be part of.
	NeedsPods func(namespace string) bool
	// Evict has pods take over from a tenant's instances in workers. It must not block.
	Evict func(tenant types.UID)
	// Synced returns a channel that is closed once the registry has added every tenant that it found at its start.
	Synced func() <-chan struct{}
	Log    *slog.Logger
}

// Tenants tells the workers what each tenant may reach. It belongs to each tenant's part "isolation".
//
// It does not track which worker has which tenant. After each change and each reconnect it asks the worker what that
// has, and corrects the difference.
type Tenants struct {
	opts TenantOptions

	// mu guards the rest.
	mu    sync.Mutex
	byUID map[types.UID]tenantRules
	// version is the last that was given out. It starts at the time, so that those of two leaders differ.
	version int64
	// followers has a channel for each running Sync, which is signalled after a change.
	followers map[chan struct{}]struct{}
}

// tenantRules is what one tenant may reach.
type tenantRules struct {
	version int64
	// open is false for a tenant that reaches nothing, not even the routers.
	open      bool
	network   []plan.Rule
	apiServer []netip.Addr
}

// NewTenants returns a set with no tenant in it.
func NewTenants(opts TenantOptions) *Tenants {
	return &Tenants{
		opts: opts, version: time.Now().UnixNano(),
		byUID: map[types.UID]tenantRules{}, followers: map[chan struct{}]struct{}{},
	}
}

// Add records the rules of t's plan. Like its pods, t's sandboxes reach nothing while it is suspended or its plan is
// unknown. Add does not wait for the workers, so that one which is out of reach fails no tenant.
func (ts *Tenants) Add(_ context.Context, t tenant.Tenant) error {
	var rules tenantRules
	if !t.Suspended && ts.opts.Plans.Check(t) == nil {
		rules = tenantRules{open: true, network: ts.opts.Plans.Of(t).Network, apiServer: ts.opts.APIServer()}
	}
	ts.record(t.UID, rules)
	if ts.NeedsPods(t) {
		ts.opts.Evict(t.UID)
	}
	return nil
}

func (ts *Tenants) record(uid types.UID, rules tenantRules) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	before, known := ts.byUID[uid]
	if known && before.equal(rules) {
		return
	}
	ts.version++
	rules.version = ts.version
	ts.byUID[uid] = rules
	ts.notifyLocked()
}

func (r tenantRules) equal(other tenantRules) bool {
	return r.open == other.open && slices.Equal(r.apiServer, other.apiServer) &&
		reflect.DeepEqual(r.network, other.network)
}

// Remove cuts off those of t's sandboxes that are left.
func (ts *Tenants) Remove(_ context.Context, t tenant.Tenant) error {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	delete(ts.byUID, t.UID)
	ts.version++
	ts.notifyLocked()
	return nil
}

func (ts *Tenants) notifyLocked() {
	for changed := range ts.followers {
		lifecycle.Notify(changed)
	}
}

// NeedsPods reports whether no worker may start an instance of t, because it would reach less there than in a pod.
func (ts *Tenants) NeedsPods(t tenant.Tenant) bool { return ts.opts.NeedsPods(t.Name) }

// Describe returns what the worker with the given pod is told of t. Its Version changes whenever its content does.
func (ts *Tenants) Describe(t tenant.Tenant, pod types.UID) (wire.Tenant, error) {
	rules, known := ts.rulesOf(t.UID)
	if !known {
		return wire.Tenant{}, fmt.Errorf("the tenant %s has no network rules", t.Name)
	}
	return ts.describe(t.Name, t.UID, rules, pod), nil
}

// Vouches reports whether the worker with the given pod has been given the owner's pass.
func (ts *Tenants) Vouches(pod types.UID, owner wire.Owner) bool {
	pass, valid := auth.ReadPass(ts.opts.Key, pod, owner.Pass)
	return valid && pass.Tenant == owner.Name && pass.UID == owner.UID
}

// rulesOf returns a tenant's rules. Those of one that is not known allow nothing, and outdate all earlier ones.
func (ts *Tenants) rulesOf(uid types.UID) (_ tenantRules, known bool) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if rules, known := ts.byUID[uid]; known {
		return rules, true
	}
	return tenantRules{version: ts.version}, false
}

func (ts *Tenants) describe(name string, uid types.UID, rules tenantRules, pod types.UID) wire.Tenant {
	return wire.Tenant{
		Name: name, UID: uid, Version: rules.version,
		Network: rules.network, APIServer: rules.apiServer, CutOff: !rules.open,
		Pass: auth.Pass{Worker: pod, Tenant: name, UID: uid}.Sign(ts.opts.Key),
	}
}
