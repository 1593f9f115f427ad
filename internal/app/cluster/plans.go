package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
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

// plansKey is the key of the plans in both ConfigMaps.
const plansKey = "plans.yaml"

// planWatcher keeps the plans in step with the operator's ConfigMap. It watches the ConfigMap, since a mounted one
// would reach each pod up to a minute late.
type planWatcher struct {
	conn      *kube.Conn
	namespace string
	plans     *tenant.Plans
	log       *slog.Logger
	// workers is set, before start, on a cluster that has workers. They meter the CPU time of their instances.
	workers bool
	// wanted caches the operator's ConfigMap, and lastGood the leader's copy of the last plans that were accepted.
	wanted, lastGood *kube.Store[*corev1.ConfigMap]
	// reports has an item whenever report has something to do. Only a leader runs it.
	reports *work.Queue[string]

	// mu guards the fields below, and keeps loads of the plans from overlapping.
	mu sync.Mutex
	// started is set once both caches have synced.
	started bool
	// inForce is the text of the plans that are in force, or "" for the built-in ones.
	inForce string
}

// watchPlans adds the watches of both ConfigMaps to conn. The plans stay the built-in ones until start.
func (p *process) watchPlans(conn *kube.Conn, plans *tenant.Plans) *planWatcher {
	watch := func(name string) *kube.Store[*corev1.ConfigMap] {
		byName := metav1.ListOptions{FieldSelector: "metadata.name=" + name}
		return kube.Watch(conn, &corev1.ConfigMap{}, p.Namespace, byName)
	}
	w := &planWatcher{
		conn: conn, namespace: p.Namespace, plans: plans, log: p.Log,
		wanted: watch(rbac.PlansConfig), lastGood: watch(rbac.LastGoodPlans),
	}
	w.reports = work.NewQueue(work.Options{Workers: 1, Log: p.Log}, w.report)
	w.wanted.OnChange(func(string, string) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.started {
			w.loadLocked()
		}
	})
	w.lastGood.OnChange(func(string, string) { w.reports.Add("") }) // report may have compared with a stale copy
	plans.RegisterMetrics(p.metrics)
	return w
}

// start loads the last good plans and then the operator's, so that the former stay in force if the latter are bad.
// The caches must have synced.
func (w *planWatcher) start() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if lastGood := w.lastGood.Get(w.namespace, rbac.LastGoodPlans); lastGood != nil {
		text := lastGood.Data[plansKey]
		if err := w.plans.Load([]byte(text)); err == nil {
			w.inForce = text
		}
	}
	w.started = true
	w.loadLocked()
}

// loadLocked puts the operator's plans in force, or records why it cannot.
func (w *planWatcher) loadLocked() {
	defer w.reports.Add("")
	wanted := w.wanted.Get(w.namespace, rbac.PlansConfig)
	if wanted == nil {
		w.refuse(fmt.Errorf("there is no ConfigMap %s; run helm upgrade to have it made", rbac.PlansConfig))
		return
	}
	text := wanted.Data[plansKey]
	if err := w.plans.Load([]byte(text)); err != nil {
		w.refuse(fmt.Errorf("%s in the ConfigMap %s: %w", plansKey, rbac.PlansConfig, err))
		return
	}
	w.inForce = text
	w.log.Info("loaded the plans", "plans", w.plans.Names())
	all := w.plans.All()
	metered := func(name string) bool { return w.workers && all[name].Instances.Workers }
	if names := slices.DeleteFunc(all.BillingCPU(), metered); len(names) > 0 {
		w.log.Warn("monthly.cpuSeconds and prices.cpuSecond have no effect on a cluster, "+
			"where the CPU time of pods is not metered, unless the plan's instances run in workers", "plans", names)
	}
}

func (w *planWatcher) refuse(err error) {
	w.plans.Refuse(err)
	w.log.Warn("refused the plans; the last good ones stay", "error", err)
}

// report leaves a warning Event on plans that were refused, and keeps the copy of the last good ones current.
func (w *planWatcher) report(ctx context.Context, _ string) error {
	w.mu.Lock()
	text := w.inForce
	problem := w.plans.Problem()
	w.mu.Unlock()
	if wanted := w.wanted.Get(w.namespace, rbac.PlansConfig); problem != nil && wanted != nil {
		w.conn.Warn(wanted, "PlansRefused", problem.Error()+". The last good plans stay in force.")
	}
	lastGood := w.lastGood.Get(w.namespace, rbac.LastGoodPlans)
	if lastGood == nil || text == "" || lastGood.Data[plansKey] == text {
		return nil
	}
	patch, _ := json.Marshal(map[string]any{"data": map[string]string{plansKey: text}}) // strings always encode
	return w.conn.Client.Patch(ctx, lastGood.DeepCopy(), client.RawPatch(types.MergePatchType, patch))
}
