//go:build cluster

package e2e

import (
	"cmp"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/internal/tenant/provision"
	"github.com/tenon-faas/tenon/test/testenv"
)

const functionCount = "count/functions.fission.io"

func (sp *space) planQuota() *corev1.ResourceQuota {
	return &corev1.ResourceQuota{ObjectMeta: sp.meta(rbac.PlanLimits)}
}

// confinedBy returns what only a plan with quotas and confined egress brings.
func (sp *space) confinedBy() map[string]client.Object {
	return map[string]client.Object{
		"ResourceQuota tenon-plan":   sp.planQuota(),
		"LimitRange tenon-plan":      &corev1.LimitRange{ObjectMeta: sp.meta(rbac.PlanLimits)},
		"NetworkPolicy tenon-egress": &networkingv1.NetworkPolicy{ObjectMeta: sp.meta(rbac.EgressPolicy)},
	}
}

// quotaStates compares what the API server enforces with want, which is as "use/limit".
func (sp *space) quotaStates(name corev1.ResourceName, want string) error {
	quota := sp.planQuota()
	if err := sp.read(quota); err != nil {
		return err
	}
	used, stated := quota.Status.Used[name]
	hard := quota.Status.Hard[name]
	return cmp.Or(same("the use is stated", stated, true), same(string(name), used.String()+"/"+hard.String(), want))
}

func (sp *space) awaitQuotaState(name corev1.ResourceName, want string) {
	sp.t.Helper()
	testenv.Eventually(sp.t, func() error { return sp.quotaStates(name, want) })
}

func (sp *space) confinement() string {
	sp.t.Helper()
	ns := sp.object()
	testenv.Must(sp.t, sp.read(ns))
	return provision.Confinement(ns)
}

// tryCreate tries again on a conflict, which the API server answers when it has lost the race for a quota's status.
func (sp *space) tryCreate(obj client.Object, options ...client.CreateOption) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error { return sp.srv.kube.Create(sp.t.Context(), obj, options...) })
}

func (sp *space) bareFunction(name string) client.Object { return sp.objects(function{name: name})[2] }

// gatedPod passes the level restricted, names no size, and is never scheduled.
func (sp *space) gatedPod(name string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: sp.meta(name), Spec: corev1.PodSpec{
		ServiceAccountName: rbac.FetcherAccount, SchedulingGates: []corev1.PodSchedulingGate{{Name: "tenon.dev/test"}},
		Containers: []corev1.Container{{Name: "main", Image: "none", SecurityContext: &corev1.SecurityContext{
			RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		}}},
	}}
}

func TestClusterQuotaHoldsAndRefusesNobodyWrongly(t *testing.T) {
	t.Parallel()
	sp := shared(t).tenantOn(t, object{"quotas": object{"functions": 5, "pods": 3}})
	testenv.Must(t, cmp.Or(sp.quotaStates(functionCount, "0/5"), sp.quotaStates("pods", "0/3"))) // as soon as it is active

	pod := sp.gatedPod("own")
	testenv.Eventually(t, func() error { return sp.tryCreate(sp.bareFunction("first")) })
	testenv.Eventually(t, func() error { return sp.tryCreate(pod) })
	equal(t, "a pod that names no size has a CPU limit", pod.Spec.Containers[0].Resources.Limits.Cpu().IsZero(), false)
	for range 20 {
		_ = sp.tryCreate(sp.bareFunction("dry"), client.DryRunAll)
		for _, twin := range []client.Object{sp.bareFunction("first"), sp.gatedPod("own")} {
			equal(t, "a second of one name was made", sp.tryCreate(twin) == nil, false)
		}
	}
	// Kubernetes alone would refuse these for up to five minutes.
	testenv.Eventually(t, func() error { return sp.tryCreate(sp.bareFunction("second")) })
	sp.awaitQuotaState(functionCount, "2/5")
	sp.awaitQuotaState("pods", "1/3")
	testenv.Eventually(t, func() error { return sp.tryCreate(sp.bareFunction("third")) }) // so the API server's own cache has that too

	var made atomic.Int32
	var creates sync.WaitGroup
	for i := range 30 {
		creates.Go(func() {
			if err := sp.tryCreate(sp.bareFunction(fmt.Sprint("racer-", i))); err == nil {
				made.Add(1)
			} else if !strings.Contains(err.Error(), "exceeded quota: tenon-plan") {
				t.Error(err)
			}
		})
	}
	creates.Wait()
	equal(t, "creates that won the last two places", made.Load(), 2)

	sp.putOn(object{"quotas": object{"functions": 1}})
	sp.awaitQuotaState(functionCount, "5/1")
	var functions fissionv1.FunctionList
	testenv.Must(t, sp.srv.kube.List(t.Context(), &functions, client.InNamespace(sp.name)))
	equal(t, "functions after the quota was lowered", len(functions.Items), 5)
	sp.neverFailed()
}

func TestClusterLimitsFollowThePlanAndAreRepaired(t *testing.T) {
	t.Parallel()
	sp := shared(t).tenant(t)
	confined := func(want bool) {
		t.Helper()
		testenv.Eventually(t, func() error {
			err := same("it is confined", sp.confinement() == provision.ByNetwork, want)
			for name, obj := range sp.confinedBy() {
				err = cmp.Or(err, same(name+" exists", !apierrors.IsNotFound(sp.read(obj)), want))
			}
			return err
		})
	}
	confined(false)
	ns := sp.object()
	testenv.Must(t, sp.read(ns))
	equal(t, "conditions of a tenant on team", len(ns.Status.Conditions), 1)

	theirQuota := &corev1.ResourceQuota{ObjectMeta: sp.meta("user-quota"), Spec: corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{"pods": resource.MustParse("9")}}}
	theirRange := &corev1.LimitRange{ObjectMeta: sp.meta("user-limits"), Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{
		{Type: corev1.LimitTypeContainer, Max: corev1.ResourceList{"cpu": resource.MustParse("2")}},
	}}}
	sp.create(theirQuota, theirRange, sp.bareFunction("earlier"))
	for _, name := range []string{plan.Standard, plan.Team, plan.Standard} {
		sp.label(tenant.PlanLabel, name)
		confined(name == plan.Standard)
	}
	sp.awaitQuotaState(functionCount, "1/20")
	sp.neverFailed()

	sp.label(tenant.PlanLabel, "misspelt")
	sp.awaitPhase(tenant.Failed)
	confined(true)
	sp.label(tenant.PlanLabel, plan.Standard)
	sp.awaitPhase(tenant.Active)

	for name, obj := range sp.confinedBy() {
		sp.delete(obj)
		sp.awaitEvent("Failed", "the "+name+" was deleted")
		sp.awaitPhase(tenant.Active)
	}
	sp.patch(sp.planQuota(), `{"spec":{"hard":{%q:"999"}}}`, functionCount)
	sp.awaitEvent("Failed", "the ResourceQuota tenon-plan was changed")
	sp.awaitQuotaState(functionCount, "1/20")
	for obj, status := range map[client.Object]string{
		sp.planQuota(): `{"hard":null}`, sp.planQuota(): `{"used":{"` + functionCount + `":"0"}}`,
		sp.object(): `{"conditions":[{"type":"tenon.dev/Confined","status":"False"}]}`,
	} {
		testenv.Must(t, sp.srv.kube.Status().Patch(t.Context(), obj, client.RawPatch(types.StrategicMergePatchType, []byte(`{"status":`+status+`}`))))
		sp.awaitQuotaState(functionCount, "1/20")
		confined(true)
	}

	sp.label(tenant.Label, nil)
	sp.awaitPhase(tenant.Removed)
	confined(false)
	quota, limits := theirQuota.DeepCopy(), theirRange.DeepCopy()
	testenv.Must(t, cmp.Or(sp.read(quota), sp.read(limits)))
	equal(t, "another's quota is as it was", equality.Semantic.DeepEqual(quota.Spec, theirQuota.Spec), true)
	equal(t, "the version of another's LimitRange", limits.ResourceVersion, theirRange.ResourceVersion)
}

// The console's own scenarios run Python, Node.js, Go and builds at this level.
func TestClusterConsoleTenantsAreRestricted(t *testing.T) {
	t.Parallel()
	u := shared(t).user(t)
	unconfined := u.gatedPod("root")
	unconfined.Spec.Containers[0].SecurityContext = nil
	contains(t, fmt.Sprint(u.tryCreate(unconfined, client.DryRunAll)), `violates PodSecurity "restricted`)
	u.add("php", "php", `<?php function handler() { return "php"; }`)
	u.add("ruby", "ruby", `def handler(event, context) = "ruby"`)
	u.fn("/php").want(t, 200, "php")
	u.fn("/ruby").want(t, 200, "ruby")
}

func TestClusterPodsMakeRoomUnderSomeoneElsesQuota(t *testing.T) {
	t.Parallel()
	sp := shared(t).tenant(t)
	hard := corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1"), corev1.ResourceLimitsCPU: resource.MustParse("4")}
	quota := &corev1.ResourceQuota{ObjectMeta: sp.meta("theirs"), Spec: corev1.ResourceQuotaSpec{Hard: hard}}
	sp.create(quota)
	testenv.Eventually(t, func() error { return cmp.Or(sp.read(quota), same("what the quota counts", len(quota.Status.Used), 2)) })
	sp.deployWorkers("a", "b")
	sp.get("/a").want(t, 200)
	sp.await("/b", 200) // the cluster may be slow to count that a's pod has gone
	sp.awaitRunning(1)
}
