package e2e

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/tenon-faas/tenon/internal/console/admin"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

// plansFile is the operator's plans file. Tests that share a server add their plans to it.
type plansFile struct {
	mu    sync.Mutex // guards plans, and serializes writes of the file
	name  string
	plans object
}

// suitePlans returns the default plans of the tests. They have no standby instances, so that a first call starts
// exactly one instance, which a test can count and recognize. The tests of the standby pool use plans of their own.
func suitePlans() object {
	plans := object{plan.Standard: object{"instances": object{"standby": false}}}
	if onCluster {
		plans[standardInPods] = object{"instances": object{"workers": false}}
		plans[teamInWorkers] = object{"from": plan.Team, "instances": object{"workers": true}}
	}
	return plans
}

func (b *plansFile) path() string {
	if b.name == "" {
		b.name = filepath.Join(workDir, unique("plans"))
		_ = os.WriteFile(b.name, b.file(), 0o644) // the server says if it is missing
	}
	return b.name
}

func (b *plansFile) file() []byte {
	if b.plans == nil {
		b.plans = suitePlans()
	}
	return asJSON(object{"plans": b.plans})
}

// setPlan adds or replaces a plan, and returns once every role has loaded it. The plan reaches its tenants a moment
// later.
func (s *server) setPlan(t *testing.T, name string, settings object) {
	t.Helper()
	s.plans.mu.Lock()
	defer s.plans.mu.Unlock()
	s.plans.file()
	s.plans.plans[name] = placedSettings(t, settings)
	file := s.plans.file()
	s.awaitPlans(t, s.writePlans(t, file), func(state admin.PlansState) error {
		if state.SHA256 != fmt.Sprintf("%x", sha256.Sum256(file)) {
			return fmt.Errorf("the plans are not in force: %+v", state)
		}
		return nil
	})
}

// writePlans replaces the plans file, and returns the admin URLs of the roles that read it.
func (s *server) writePlans(t *testing.T, file []byte) []string {
	t.Helper()
	if s.installed != nil {
		return s.installed.writePlans(t, file)
	}
	testenv.Must(t, os.WriteFile(s.plans.path(), file, 0o644))
	return []string{s.admin.URL}
}

func (s *server) awaitPlans(t *testing.T, admins []string, check func(admin.PlansState) error) {
	t.Helper()
	for _, url := range admins {
		testenv.Eventually(t, func() error {
			state, err := admin.Client{URL: url, Token: s.admin.Token}.Plans(t.Context())
			return cmp.Or(err, check(state))
		})
	}
}

// tenantOnPlan creates an active tenant on a plan of its own. The plan extends standard, unless settings has "from".
func (s *server) tenantOnPlan(t *testing.T, settings object) *testNamespace {
	t.Helper()
	name := unique("t")
	s.setPlan(t, name, settings)
	ns := s.namespace(t, name, tenant.Label, "true", tenant.PlanLabel, name)
	ns.awaitPhase(tenant.Active)
	return ns
}

// setOwnPlan moves a tenant to a plan of its own, or changes that plan. Some roles may apply the plan a moment later.
func (ns *testNamespace) setOwnPlan(settings object) {
	ns.t.Helper()
	ns.srv.setPlan(ns.t, ns.name, settings)
	ns.label(tenant.PlanLabel, ns.name)
	testenv.Eventually(ns.t, func() error {
		status, err := ns.srv.admin.Get(ns.t.Context(), ns.name)
		return cmp.Or(err, same("the plan", status.Plan, ns.name))
	})
}
