package egress

import (
	"errors"
	"net"
	"testing"

	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestOnlyABrokerThatIsListedByNameMayBeOnThisMachine(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	defer listener.Close()
	address := listener.Addr().String()
	_, port, _ := net.SplitHostPort(address)
	policies, team := NewPolicies(tenant.NewPlans(plan.Builtin(0))), tenant.Tenant{Name: "a", Plan: plan.Team}
	testenv.Must(t, policies.Add(t.Context(), team))

	for _, c := range []struct {
		listed, jetStream string
		reached           bool
	}{
		{address, "", true}, {address, "127.0.0.1:1, [bad", true},
		{"127.0.0.1:1", "", false}, {plan.ByNetwork, "", false}, {"*.0.0.1:" + port, "", false},
		{address, "nats://user:password@localhost:" + port, false},
	} {
		dial := Brokers{Network: policies.Dialer, JetStream: c.jetStream}.Dialer(team, plan.Queues{Brokers: []string{c.listed}})
		conn, err := dial(t.Context(), "tcp", address)
		if err == nil {
			_ = conn.Close()
		}
		if c.reached && err != nil || !c.reached && !errors.Is(err, ErrRefused) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
