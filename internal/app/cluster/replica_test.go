package cluster

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/tenon-faas/tenon/internal/app"
	"github.com/tenon-faas/tenon/internal/auth"
	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/pki"
	"github.com/tenon-faas/tenon/internal/console/admin"
	"github.com/tenon-faas/tenon/internal/record/logs"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

// The test constructs every part of a controller, so it also fails if a constructor uses a forward reference.
func TestAControllerWatchesEachResourceThatItMayAndNoOther(t *testing.T) {
	var mu sync.Mutex
	var watched []string
	api := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		mu.Lock()
		watched = append(watched, r.URL.Path[strings.LastIndex(r.URL.Path, "/")+1:])
		mu.Unlock()
		<-r.Context().Done()
	}))
	defer api.Close()
	noStreams := httptest.NewServer(http.NotFoundHandler())
	defer noStreams.Close()

	c := &Controller{
		Common: Common{Namespace: "tenon", Log: slog.New(slog.DiscardHandler)},
		Settings: app.Settings{
			Policy: tenant.Policy{Plans: tenant.NewPlans(plan.Builtin(0))}, MaxInstances: 1,
			Logs: logs.Settings{PerTenant: 16 << 20, Total: 2 << 30, Retention: time.Hour},
		},
		ScratchDir: t.TempDir(), StreamAddr: noStreams.Listener.Addr().String(),
	}
	p := &process{
		Common: &c.Common, identity: testenv.NewCA(t).Identity(t, pki.Controller),
		tokens: auth.NewTokens("token", "key"), metrics: admin.NewRegistry(),
	}
	r, err := c.newReplica(p, &rest.Config{Host: api.URL, QPS: -1})
	testenv.Must(t, err)
	defer r.records.Streams.Close()
	defer r.records.Close()
	r.consoleServices() // it panics if two routes conflict
	defer lifecycle.Start(t.Context(), r.cluster.Run)()

	var want []string
	for _, grant := range rbac.Grants() {
		for _, permission := range grant.Permissions(c.Namespace) {
			always := grant.Scope != rbac.Tenant && grant.Scope != rbac.Workers
			if grant.Role == rbac.Controller && always && permission.Verb == "watch" {
				want = append(want, permission.Resource)
			}
		}
	}
	want = append(want, "pods") // those of the routers, beside the instances
	slices.Sort(want)
	testenv.Eventually(t, func() error {
		mu.Lock()
		defer mu.Unlock()
		if got := slices.Sorted(slices.Values(watched)); !slices.Equal(got, want) {
			return fmt.Errorf("it watches %v, want %v", got, want)
		}
		return nil
	})
}
