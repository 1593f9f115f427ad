package web

import (
	"log/slog"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/auth/account"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/console"
	"github.com/tenon-faas/tenon/internal/record/usage"
	"github.com/tenon-faas/tenon/internal/store/stream"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

// onlyShop is a cache of Namespaces that has shop, with the UID new.
type onlyShop struct{ account.Namespaces }

func (onlyShop) Get(_, name string) *corev1.Namespace {
	if name != "shop" {
		return nil
	}
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, UID: "new"}}
}

func TestTheBusiestTenantsHaveNoCallsOfDeletedOnes(t *testing.T) {
	log := slog.New(slog.DiscardHandler)
	server, err := stream.Embed(t.TempDir(), log)
	testenv.Must(t, err)
	defer server.Close()
	conn := server.Connect()
	defer conn.Close()
	meter := usage.NewMeter(usage.MeterOptions{
		Streams: conn, Plans: tenant.NewPlans(plan.Builtin(0)), FlushTimeout: time.Minute, Metrics: prometheus.NewRegistry(), Log: log,
	})
	for uid, name := range map[types.UID]string{"old": "shop", "new": "shop", "deleted": "other"} {
		meter.Record(usage.Call{Tenant: name, TenantUID: uid, Plan: plan.Team, Function: "f", End: time.Now()})
	}
	lifecycle.Start(t.Context(), meter.Run)()

	accounts := &account.Accounts{Options: account.Options{Namespaces: onlyShop{}}}
	site := &Site{shared: &console.Options{Usage: usage.NewReader(conn), Accounts: accounts}}
	sums, err := site.readMonth(t.Context())
	testenv.Must(t, err)
	if len(sums.Busiest) != 1 || sums.Busiest[0].Name != "shop" || sums.Busiest[0].Calls != 1 {
		t.Errorf("the busiest tenants are %+v", sums.Busiest)
	}
}
