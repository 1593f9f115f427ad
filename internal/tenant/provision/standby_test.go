package provision

import (
	"testing"

	"github.com/tenon-faas/tenon/internal/tenant/egress"
)

func TestStandbyPodsHaveNoWayToEachOther(t *testing.T) {
	for _, network := range []string{`[]`, `[internet]`, `[{to: internet, ports: [443]}]`, `[internet, private]`} {
		rules := new(Provisioner).egress(egress.Rules{Allowed: planOf(t, "{network: "+network+"}").Network})
		if len(rules) < 2 {
			t.Fatalf("%s has %d rules, want at least those of DNS and the router", network, len(rules))
		}
		for _, rule := range rules {
			if len(rule.To) == 0 {
				t.Errorf("%s has a rule with no peer, which allows all", network)
			}
			for _, to := range rule.To {
				if to.IPBlock == nil && to.NamespaceSelector == nil {
					t.Errorf("%s opens the policy's own namespace", network)
				}
			}
		}
	}
}
