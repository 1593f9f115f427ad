package egress

import (
	"errors"
	"net"
	"net/netip"
	"testing"

	"go.uber.org/goleak"

	"github.com/tenon-faas/tenon/internal/plan"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestRules(t *testing.T) {
	const never, ifPrivate, always = 0, 1, 2
	own := []netip.Addr{netip.MustParseAddr("10.0.0.5"), netip.MustParseAddr("198.51.100.5")}
	for want, addresses := range [][]string{
		never: {
			"127.0.0.1", "127.9.9.9", "::1", "::ffff:127.0.0.1", "0.0.0.0", "0.1.2.3", "::", "169.254.169.254", "fe80::1%eth0", "224.0.0.1", "255.255.255.255",
			"10.0.0.5", "::ffff:198.51.100.5", "64:ff9b::7f00:1", "64:ff9b::a9fe:a9fe", "2002:7f00:1::", "::127.0.0.1", "100.100.100.200", "168.63.129.16", "fd00:ec2::254",
		},
		ifPrivate: {"10.0.0.6", "172.16.0.1", "192.168.1.1", "100.64.0.1", "fd12::1", "::ffff:10.1.1.1", "64:ff9b::a00:1"},
		always:    {"198.51.100.6", "172.32.0.1", "2001:db8::1", "64:ff9b::c633:6406"},
	} {
		for _, address := range addresses {
			for rules, allowed := range map[Rules]bool{{}: want == always, {Private: true}: want != never} {
				if err := rules.Check(netip.MustParseAddr(address), own); (err == nil) != allowed {
					t.Errorf("%+v on %s = %v, want allowed to be %v", rules, address, err, allowed)
				}
			}
		}
	}
}

func TestTheDialerJudgesTheResolvedAddress(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	defer listener.Close()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	policies, acme := NewPolicies(tenant.NewPlans(plan.Builtin(0))), tenant.Tenant{Name: "acme", UID: "1", Plan: plan.Team}
	testenv.Must(t, policies.Add(t.Context(), acme))
	for _, host := range []string{"127.0.0.1", "localhost", "::ffff:127.0.0.1"} {
		if _, err := policies.Dialer(acme)(t.Context(), "tcp4", net.JoinHostPort(host, port)); !errors.Is(err, ErrRefused) {
			t.Errorf("dialling %s gave %v", host, err)
		}
	}
}
