package worker

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

const holderPod types.UID = "holder"

// rulesLeader is one leader's Tenants.
type rulesLeader struct {
	*Tenants
	t       *testing.T
	synced  chan struct{}
	evicted []types.UID
}

func newRulesLeader(t *testing.T) *rulesLeader {
	l := &rulesLeader{t: t, synced: make(chan struct{})}
	l.Tenants = NewTenants(TenantOptions{
		Plans: tenant.NewPlans(plan.Builtin(0)), Key: []byte("key"), Log: slog.New(slog.DiscardHandler),
		APIServer: func() []netip.Addr { return []netip.Addr{netip.MustParseAddr("203.0.113.1")} },
		NeedsPods: func(namespace string) bool { return namespace == "has-pods" },
		Evict:     func(uid types.UID) { l.evicted = append(l.evicted, uid) },
		Synced:    func() <-chan struct{} { return l.synced },
	})
	return l
}

func onPlan(name, plan string) tenant.Tenant {
	return tenant.Tenant{Name: name, UID: types.UID("uid-" + name), Plan: plan}
}

func (l *rulesLeader) add(t tenant.Tenant) { testenv.Must(l.t, l.Add(l.t.Context(), t)) }

// startIn adds a tenant, and gives a worker its rules as the start of an instance does.
func (l *rulesLeader) startIn(h *rulesHolder, t tenant.Tenant) {
	l.add(t)
	described, err := l.Describe(t, holderPod)
	testenv.Must(l.t, err)
	h.change(func() { h.held[t.UID] = described })
}

func (l *rulesLeader) connect(h *rulesHolder) (disconnect func()) {
	return lifecycle.Start(l.t.Context(), func(ctx context.Context) { l.Sync(ctx, holderPod, h.do) })
}

// rulesHolder is a worker that only keeps tenants.
type rulesHolder struct {
	// mu guards the rest.
	mu          sync.Mutex
	held        map[types.UID]wire.Tenant
	unreachable bool
	lists, puts int
}

func newRulesHolder() *rulesHolder { return &rulesHolder{held: map[types.UID]wire.Tenant{}} }

func (h *rulesHolder) change(do func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	do()
}

func (h *rulesHolder) do(_ context.Context, pattern string, body io.Reader) (*http.Response, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.unreachable {
		return nil, errors.New("no route to host")
	}
	answer := httptest.NewRecorder()
	if pattern == wire.ListTenants {
		h.lists++
		var list []wire.HeldTenant
		for _, t := range h.held {
			list = append(list, wire.HeldTenant{Owner: wire.Owner{Name: t.Name, UID: t.UID, Pass: t.Pass}, Version: t.Version})
		}
		err := json.NewEncoder(answer).Encode(list)
		return answer.Result(), err
	}
	h.puts++
	var t wire.Tenant
	if err := json.NewDecoder(body).Decode(&t); err != nil || pattern != "PUT /tenants/"+string(t.UID) {
		answer.WriteHeader(http.StatusBadRequest)
	} else if t.Version >= h.held[t.UID].Version {
		h.held[t.UID] = t
	}
	return answer.Result(), nil
}

// reach lets the bubble's clock run, and returns what the worker then lets a tenant reach.
func (h *rulesHolder) reach(name string) (reach string) {
	time.Sleep(2 * syncRetry)
	synctest.Wait()
	h.mu.Lock()
	defer h.mu.Unlock()
	t := h.held[types.UID("uid-"+name)]
	if !t.CutOff {
		reach = "routers"
	}
	for _, rule := range t.Network {
		reach += " " + string(rule.Zone)
	}
	return reach
}

func TestAWorkerFollowsItsTenantsPlans(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, h := newRulesLeader(t), newRulesHolder()
		close(l.synced)
		l.startIn(h, onPlan("acme", plan.Team))
		l.startIn(h, onPlan("neighbor", plan.Team))
		defer l.connect(h)()
		suspended := onPlan("acme", plan.Team)
		suspended.Suspended = true
		steps := []struct {
			tenant tenant.Tenant
			want   string
		}{
			{onPlan("acme", plan.Standard), "routers internet"},
			{suspended, ""},
			{onPlan("acme", plan.Team), "routers internet private"},
			{onPlan("acme", "mistyped"), ""},
			{onPlan("acme", plan.Standard), "routers internet"},
		}
		for _, step := range steps {
			l.add(step.tenant)
			testenv.Equal(t, "the reach on "+step.tenant.Plan, h.reach("acme"), step.want)
		}
		testenv.Equal(t, "the API server's addresses", len(h.held["uid-acme"].APIServer), 1)

		lists := h.lists
		l.add(onPlan("acme", plan.Standard))
		time.Sleep(time.Hour)
		testenv.Equal(t, "the neighbor's reach", h.reach("neighbor"), "routers internet private")
		testenv.Equal(t, "the comparisons with no change", h.lists-lists, 0)
		testenv.Equal(t, "the tenants that were sent", h.puts, len(steps))

		testenv.Must(t, l.Remove(t.Context(), onPlan("acme", plan.Standard)))
		testenv.Equal(t, "the reach of a removed tenant", h.reach("acme"), "")
		if _, err := l.Describe(onPlan("acme", plan.Standard), holderPod); err == nil {
			t.Error("a removed tenant can start an instance")
		}
		l.add(onPlan("acme", plan.Standard))
		testenv.Equal(t, "the reach once it is back", h.reach("acme"), "routers internet")
	})
}

func TestAWorkerThatMissedAChangeCatchesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, h := newRulesLeader(t), newRulesHolder()
		close(l.synced)
		l.startIn(h, onPlan("acme", plan.Team))
		disconnect := l.connect(h)
		h.change(func() { h.unreachable = true })
		l.add(onPlan("acme", plan.Standard))
		testenv.Equal(t, "the reach while the worker does not answer", h.reach("acme"), "routers internet private")
		h.change(func() { h.unreachable = false })
		testenv.Equal(t, "the reach once it does", h.reach("acme"), "routers internet")

		disconnect()
		l.add(onPlan("acme", "mistyped"))
		defer l.connect(h)()
		testenv.Equal(t, "the reach after a reconnect", h.reach("acme"), "")
	})
}

func TestANewLeaderCorrectsWhatChangedWhileNobodyLed(t *testing.T) {
	for _, clockAhead := range []time.Duration{0, time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			former, h := newRulesLeader(t), newRulesHolder()
			former.version += int64(clockAhead)
			for _, name := range []string{"narrowed", "slow", "removed"} {
				former.startIn(h, onPlan(name, plan.Team))
			}
			time.Sleep(time.Second)

			l := newRulesLeader(t)
			defer l.connect(h)()
			l.add(onPlan("narrowed", plan.Standard))
			testenv.Equal(t, "the narrowed tenant's reach", h.reach("narrowed"), "routers internet")
			testenv.Equal(t, "the reach of one that is not added yet", h.reach("slow"), "routers internet private")
			l.add(onPlan("slow", plan.Team))
			testenv.Equal(t, "its reach once it is", h.reach("slow"), "routers internet private")
			close(l.synced)
			testenv.Equal(t, "the removed tenant's reach", h.reach("removed"), "")
		})
	}
}

func TestAWorkerGetsNoPassByNamingATenant(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, h := newRulesLeader(t), newRulesHolder()
		close(l.synced)
		l.startIn(h, onPlan("own", plan.Team))
		l.add(onPlan("never-given", plan.Team))
		l.add(onPlan("elsewhere", plan.Team))
		elsewhere, err := l.Describe(onPlan("elsewhere", plan.Team), "another-worker")
		testenv.Must(t, err)
		elsewhere.Version = 1
		h.held["uid-elsewhere"] = elsewhere
		h.held["uid-never-given"] = wire.Tenant{Name: "never-given", UID: "uid-never-given", Pass: h.held["uid-own"].Pass}

		defer l.connect(h)()
		for _, name := range []string{"never-given", "elsewhere"} {
			testenv.Equal(t, "the reach of "+name, h.reach(name), "")
			testenv.Equal(t, "the pass of "+name, h.held[types.UID("uid-"+name)].Pass, "")
		}
	})
}

func TestATenantThatNeedsPodsLeavesTheWorkers(t *testing.T) {
	l := newRulesLeader(t)
	l.add(onPlan("acme", plan.Standard))
	l.add(onPlan("has-pods", plan.Standard))
	if !slices.Equal(l.evicted, []types.UID{"uid-has-pods"}) {
		t.Errorf("evicted %v", l.evicted)
	}
}
