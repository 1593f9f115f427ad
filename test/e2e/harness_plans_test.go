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

// planBook is the operator's file of plans, which tests that share a server add to.
type planBook struct {
	mu    sync.Mutex
	name  string
	plans object
}

// suitePlans have no standby instances, so that a first call starts one instance, which tests
// count and know again. The tests of the standby pool put their tenants on plans that have them.
func suitePlans() object { return object{plan.Standard: object{"instances": object{"standby": false}}} }

func (b *planBook) path() string {
	if b.name == "" {
		b.name = filepath.Join(workDir, unique("plans"))
		_ = os.WriteFile(b.name, b.file(), 0o644) // the server says if it is missing
	}
	return b.name
}

func (b *planBook) file() []byte {
	if b.plans == nil {
		b.plans = suitePlans()
	}
	return asJSON(object{"plans": b.plans})
}

// setPlan returns once every role has the plan. Its tenants follow a moment later.
func (s *server) setPlan(t *testing.T, name string, settings object) {
	t.Helper()
	s.plans.mu.Lock()
	defer s.plans.mu.Unlock()
	s.plans.file()
	s.plans.plans[name] = settings
	file := s.plans.file()
	s.awaitPlans(t, s.writePlans(t, file), func(state admin.PlansState) error {
		if state.SHA256 != fmt.Sprintf("%x", sha256.Sum256(file)) {
			return fmt.Errorf("the plans are not in force: %+v", state)
		}
		return nil
	})
}

// writePlans returns the admin listeners that show the outcome.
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

// tenantOn creates an active tenant on a plan of its own, which starts from standard unless it says otherwise.
func (s *server) tenantOn(t *testing.T, settings object) *space {
	t.Helper()
	name := unique("t")
	s.setPlan(t, name, settings)
	sp := s.namespace(t, name, tenant.Label, "true", tenant.PlanLabel, name)
	sp.awaitPhase(tenant.Active)
	return sp
}

// putOn moves a tenant to a plan of its own, or changes that. The roles follow a moment later.
func (sp *space) putOn(settings object) {
	sp.t.Helper()
	sp.srv.setPlan(sp.t, sp.name, settings)
	sp.label(tenant.PlanLabel, sp.name)
	testenv.Eventually(sp.t, func() error {
		status, err := sp.srv.admin.Get(sp.t.Context(), sp.name)
		return cmp.Or(err, same("the plan", status.Plan, sp.name))
	})
}
