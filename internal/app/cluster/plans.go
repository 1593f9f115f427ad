package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const plansKey = "plans.yaml"

// planMaps keeps the plans in step with the operator's ConfigMap. It watches that,
// since a mounted one would reach each pod up to a minute late.
type planMaps struct {
	*process
	cluster      *kube.Cluster
	plans        *tenant.Plans
	wanted, good *kube.Store[*corev1.ConfigMap]
	// loaded is called after each attempt.
	loaded func()

	mu sync.Mutex
	// synced is set once both maps can be trusted. inForce is the text of the plans, or "" for the built-in ones.
	synced  bool
	inForce string
}

func (p *process) followPlans(cluster *kube.Cluster, plans *tenant.Plans) {
	named := func(name string) *kube.Store[*corev1.ConfigMap] {
		return kube.Watch(cluster, &corev1.ConfigMap{}, p.Namespace, metav1.ListOptions{FieldSelector: "metadata.name=" + name})
	}
	m := &planMaps{process: p, cluster: cluster, plans: plans, wanted: named(rbac.PlansConfig), good: named(rbac.GoodPlans), loaded: func() {}}
	m.wanted.OnChange(func(string, string) {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.synced {
			m.update()
		}
	})
	plans.Measure(p.metrics)
	p.plans = m
}

// load is for when the caches have synced.
func (m *planMaps) load() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if good := m.good.Get(m.Namespace, rbac.GoodPlans); good != nil && m.plans.Load([]byte(good.Data[plansKey])) == nil {
		m.inForce = good.Data[plansKey]
	}
	m.synced = true
	m.update()
}

func (m *planMaps) update() {
	defer m.loaded()
	err := fmt.Errorf("there is no ConfigMap %s; run helm upgrade to have it made", rbac.PlansConfig)
	if wanted := m.wanted.Get(m.Namespace, rbac.PlansConfig); wanted != nil {
		if err = m.plans.Load([]byte(wanted.Data[plansKey])); err == nil {
			m.inForce = wanted.Data[plansKey]
			m.Log.Info("loaded the plans", "plans", m.plans.Names())
			return
		}
		err = fmt.Errorf("%s in the ConfigMap %s: %w", plansKey, rbac.PlansConfig, err)
	}
	m.plans.Refuse(err)
	m.Log.Warn("refused the plans; the last good ones stay", "error", err)
}

// answerer returns what the leader runs: it warns of bad plans, and keeps a copy of good ones.
func (m *planMaps) answerer() func(context.Context) {
	queue := work.NewQueue(work.Options{Workers: 1, Log: m.Log}, func(ctx context.Context, _ string) error { return m.answer(ctx) })
	m.loaded = func() { queue.Add("") }
	m.good.OnChange(func(string, string) { queue.Add("") }) // what answer compared with may have been stale
	return queue.Run
}

func (m *planMaps) answer(ctx context.Context) error {
	m.mu.Lock()
	text, problem := m.inForce, m.plans.Problem()
	m.mu.Unlock()
	if wanted := m.wanted.Get(m.Namespace, rbac.PlansConfig); problem != nil && wanted != nil {
		m.cluster.Warn(wanted, "PlansRefused", problem.Error()+". The last good plans stay in force.")
	}
	good := m.good.Get(m.Namespace, rbac.GoodPlans)
	if good == nil || text == "" || good.Data[plansKey] == text {
		return nil
	}
	patch, _ := json.Marshal(map[string]any{"data": map[string]string{plansKey: text}}) // plain data
	return m.cluster.Client.Patch(ctx, good.DeepCopy(), client.RawPatch(types.MergePatchType, patch))
}
