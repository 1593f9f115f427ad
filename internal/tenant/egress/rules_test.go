package egress

import (
	"errors"
	"net"
	"net/netip"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestMain(m *testing.M) {
	testenv.SeedProperties()
	goleak.VerifyTestMain(m)
}

func addresses(list ...string) (parsed []netip.Addr) {
	for _, text := range list {
		parsed = append(parsed, netip.MustParseAddr(text))
	}
	return parsed
}

func rulesOf(t *testing.T, network string) Rules {
	t.Helper()
	set, err := plan.Parse([]byte("plans: {p: {network: "+network+"}}"), plan.Builtin(0))
	testenv.Must(t, err)
	return Rules{Allowed: set["p"].Network}
}

func TestRules(t *testing.T) {
	const never, ifPrivate, always = 0, 1, 2
	own := addresses("10.0.0.5", "198.51.100.5")
	for want, list := range [][]string{
		never: {
			"127.0.0.1", "127.9.9.9", "::1", "::ffff:127.0.0.1", "0.0.0.0", "0.1.2.3", "::", "169.254.169.254", "fe80::1%eth0",
			"224.0.0.1", "255.255.255.255", "10.0.0.5", "::ffff:198.51.100.5", "64:ff9b::7f00:1", "64:ff9b::a9fe:a9fe",
			"2002:7f00:1::", "::127.0.0.1", "100.100.100.200", "168.63.129.16", "fd00:ec2::254",
		},
		ifPrivate: {"10.0.0.6", "172.16.0.1", "192.168.1.1", "100.64.0.1", "fd12::1", "::ffff:10.1.1.1", "64:ff9b::a00:1"},
		always:    {"198.51.100.6", "172.32.0.1", "2001:db8::1", "64:ff9b::c633:6406"},
	} {
		for _, address := range list {
			for network, allowed := range map[string]bool{
				`[]`: false, `[internet]`: want == always, `[private]`: want == ifPrivate,
				`[internet, private]`: want != never, `[0.0.0.0/0, "::/0", 127.0.0.0/8, 169.254.0.0/16]`: want != never,
			} {
				if err := rulesOf(t, network).Check(netip.AddrPortFrom(netip.MustParseAddr(address), 80), own); (err == nil) != allowed {
					t.Errorf("%s on %s = %v, want allowed to be %v", network, address, err, allowed)
				}
			}
		}
	}
}

func TestRangesPortsAndTheAPIServer(t *testing.T) {
	const some = `[{to: internet, ports: [443]}, {to: 10.1.0.0/16, ports: [5432, 8000-8100]}]`
	for _, tt := range []struct{ network, target, refusal string }{
		{some, "198.51.100.6:443", ""},
		{some, "198.51.100.6:25", "only other ports"},
		{some, "10.1.2.3:8100", ""},
		{some, "10.1.2.3:8101", "only other ports"},
		{some, "10.1.2.3:443", "only other ports"},
		{some, "10.2.0.1:5432", "private address"},
		{some, "198.51.100.7:443", "does not list"},
		{`[internet]`, "[64:ff9b::c633:6407]:6443", "does not list"},
		{`[internet, 198.51.100.7]`, "198.51.100.7:6443", ""},
		{`[internet, private]`, "198.51.100.7:6443", ""},
	} {
		rules := rulesOf(t, tt.network)
		rules.APIServer = addresses("198.51.100.7")
		err := rules.Check(netip.MustParseAddrPort(tt.target), nil)
		if (err == nil) != (tt.refusal == "") || err != nil && !strings.Contains(err.Error(), tt.refusal) {
			t.Errorf("%s on %s = %v, want %q", tt.network, tt.target, err, tt.refusal)
		}
	}
}

func TestTheDialerChecksTheResolvedAddress(t *testing.T) {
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
