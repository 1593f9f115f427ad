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

func (ns *testNamespace) planQuota() *corev1.ResourceQuota {
	return &corev1.ResourceQuota{ObjectMeta: ns.meta(rbac.PlanLimits)}
}

// confiningObjects returns the objects that a tenant has only if its plan has quotas and restricts egress.
func (ns *testNamespace) confiningObjects() map[string]client.Object {
	return map[string]client.Object{
		"ResourceQuota tenon-plan":   ns.planQuota(),
		"LimitRange tenon-plan":      &corev1.LimitRange{ObjectMeta: ns.meta(rbac.PlanLimits)},
		"NetworkPolicy tenon-egress": &networkingv1.NetworkPolicy{ObjectMeta: ns.meta(rbac.EgressPolicy)},
	}
}

// checkQuotaState compares a quota's status, which the API server enforces, with want in the form "use/limit".
func (ns *testNamespace) checkQuotaState(name corev1.ResourceName, want string) error {
	quota := ns.planQuota()
	if err := ns.read(quota); err != nil {
		return err
	}
	used, stated := quota.Status.Used[name]
	hard := quota.Status.Hard[name]
	return cmp.Or(same("the use is stated", stated, true), same(string(name), used.String()+"/"+hard.String(), want))
}

func (ns *testNamespace) awaitQuotaState(name corev1.ResourceName, want string) {
	ns.t.Helper()
	testenv.Eventually(ns.t, func() error { return ns.checkQuotaState(name, want) })
}

func (ns *testNamespace) confinement() string {
	ns.t.Helper()
	nsObject := ns.object()
	testenv.Must(ns.t, ns.read(nsObject))
	return provision.Confinement(nsObject)
}

// tryCreate tries again on a conflict, which the API server answers when it has lost the race for a quota's status.
func (ns *testNamespace) tryCreate(obj client.Object, options ...client.CreateOption) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error { return ns.srv.kube.Create(ns.t.Context(), obj, options...) })
}

func (ns *testNamespace) bareFunction(name string) client.Object {
	return ns.objects(function{name: name})[2]
}

// gatedPod passes the level restricted, names no size, and is never scheduled.
func (ns *testNamespace) gatedPod(name string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: ns.meta(name), Spec: corev1.PodSpec{
		ServiceAccountName: rbac.FetcherAccount, SchedulingGates: []corev1.PodSchedulingGate{{Name: "tenon.dev/test"}},
		Containers: []corev1.Container{{Name: "main", Image: "none", SecurityContext: &corev1.SecurityContext{
			RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false),
			Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		}}},
	}}
}

func TestClusterQuotaHoldsAndRefusesNobodyWrongly(t *testing.T) {
	t.Parallel()
	ns := shared(t).tenantOnPlan(t, object{"quotas": object{"functions": 5, "pods": 3}})
	testenv.Must(t, cmp.Or(ns.checkQuotaState(functionCount, "0/5"), ns.checkQuotaState("pods", "0/3"))) // as soon as it is active

	pod := ns.gatedPod("own")
	testenv.Eventually(t, func() error { return ns.tryCreate(ns.bareFunction("first")) })
	testenv.Eventually(t, func() error { return ns.tryCreate(pod) })
	equal(t, "a pod that names no size has a CPU limit", pod.Spec.Containers[0].Resources.Limits.Cpu().IsZero(), false)
	for range 20 {
		_ = ns.tryCreate(ns.bareFunction("dry"), client.DryRunAll)
		for _, twin := range []client.Object{ns.bareFunction("first"), ns.gatedPod("own")} {
			equal(t, "a second of one name was made", ns.tryCreate(twin) == nil, false)
		}
	}
	// Kubernetes alone would refuse these for up to five minutes.
	testenv.Eventually(t, func() error { return ns.tryCreate(ns.bareFunction("second")) })
	ns.awaitQuotaState(functionCount, "2/5")
	ns.awaitQuotaState("pods", "1/3")
	testenv.Eventually(t, func() error { return ns.tryCreate(ns.bareFunction("third")) }) // so the API server's own cache has that too

	var made atomic.Int32
	var creates sync.WaitGroup
	for i := range 30 {
		creates.Go(func() {
			if err := ns.tryCreate(ns.bareFunction(fmt.Sprint("racer-", i))); err == nil {
				made.Add(1)
			} else if !strings.Contains(err.Error(), "exceeded quota: tenon-plan") {
				t.Error(err)
			}
		})
	}
	creates.Wait()
	equal(t, "creates that won the last two places", made.Load(), 2)

	ns.setOwnPlan(object{"quotas": object{"functions": 1}})
	ns.awaitQuotaState(functionCount, "5/1")
	var functions fissionv1.FunctionList
	testenv.Must(t, ns.srv.kube.List(t.Context(), &functions, client.InNamespace(ns.name)))
	equal(t, "functions after the quota was lowered", len(functions.Items), 5)
	ns.neverFailed()
}

func TestClusterLimitsFollowThePlanAndAreRepaired(t *testing.T) {
	t.Parallel()
	ns := shared(t).tenant(t)
	confined := func(want bool) {
		t.Helper()
		testenv.Eventually(t, func() error {
			err := same("it is confined", ns.confinement() == provision.ByNetwork, want)
			for name, obj := range ns.confiningObjects() {
				err = cmp.Or(err, same(name+" exists", !apierrors.IsNotFound(ns.read(obj)), want))
			}
			return err
		})
	}
	confined(false)
	nsObject := ns.object()
	testenv.Must(t, ns.read(nsObject))
	equal(t, "conditions of a tenant on team", len(nsObject.Status.Conditions), 1)

	theirQuota := &corev1.ResourceQuota{
		ObjectMeta: ns.meta("user-quota"),
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{"pods": resource.MustParse("9")}},
	}
	theirRange := &corev1.LimitRange{ObjectMeta: ns.meta("user-limits"), Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{
		{Type: corev1.LimitTypeContainer, Max: corev1.ResourceList{"cpu": resource.MustParse("2")}},
	}}}
	ns.create(theirQuota, theirRange, ns.bareFunction("earlier"))
	for _, name := range []string{plan.Standard, plan.Team, plan.Standard} {
		ns.label(tenant.PlanLabel, name)
		confined(name == plan.Standard)
	}
	ns.awaitQuotaState(functionCount, "1/20")
	ns.neverFailed()

	ns.label(tenant.PlanLabel, "misspelt")
	ns.awaitPhase(tenant.Failed)
	confined(true)
	ns.label(tenant.PlanLabel, plan.Standard)
	ns.awaitPhase(tenant.Active)

	for name, obj := range ns.confiningObjects() {
		ns.delete(obj)
		ns.awaitEvent("Failed", "the "+name+" was deleted")
		ns.awaitPhase(tenant.Active)
	}
	ns.patch(ns.planQuota(), `{"spec":{"hard":{%q:"999"}}}`, functionCount)
	ns.awaitEvent("Failed", "the ResourceQuota tenon-plan was changed")
	ns.awaitQuotaState(functionCount, "1/20")
	for obj, status := range map[client.Object]string{
		ns.planQuota(): `{"hard":null}`, ns.planQuota(): `{"used":{"` + functionCount + `":"0"}}`,
		ns.object(): `{"conditions":[{"type":"tenon.dev/Confined","status":"False"}]}`,
	} {
		testenv.Must(t,
			ns.srv.kube.Status().Patch(t.Context(), obj, client.RawPatch(types.StrategicMergePatchType, []byte(`{"status":`+status+`}`))))
		ns.awaitQuotaState(functionCount, "1/20")
		confined(true)
	}

	ns.label(tenant.Label, nil)
	ns.awaitPhase(tenant.Removed)
	confined(false)
	quota, limits := theirQuota.DeepCopy(), theirRange.DeepCopy()
	testenv.Must(t, cmp.Or(ns.read(quota), ns.read(limits)))
	equal(t, "another's quota is as it was", equality.Semantic.DeepEqual(quota.Spec, theirQuota.Spec), true)
	equal(t, "the version of another's LimitRange", limits.ResourceVersion, theirRange.ResourceVersion)
}

// The console's own scenarios run builds at this level.
func TestClusterConsoleTenantsAreRestricted(t *testing.T) {
	t.Parallel()
	place(t, inPods)
	u := shared(t).user(t)
	unconfined := u.gatedPod("root")
	unconfined.Spec.Containers[0].SecurityContext = nil
	contains(t, fmt.Sprint(u.tryCreate(unconfined, client.DryRunAll)), `violates PodSecurity "restricted`)
	for language, code := range map[string]string{
		"python": pythonSays("python"),
		"nodejs": says("nodejs"),
		"go":     goSays("go"),
		"php":    `<?php function handler() { return "php"; }`,
		"ruby":   `def handler(event, context) = "ruby"`,
	} {
		u.addFunction(language, language, code)
		u.fn("/"+language).want(t, 200, language)
		u.pod(language)
	}
}

func TestClusterPodsMakeRoomUnderSomeoneElsesQuota(t *testing.T) {
	t.Parallel()
	ns := shared(t).tenant(t)
	hard := corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1"), corev1.ResourceLimitsCPU: resource.MustParse("4")}
	quota := &corev1.ResourceQuota{ObjectMeta: ns.meta("theirs"), Spec: corev1.ResourceQuotaSpec{Hard: hard}}
	ns.create(quota)
	testenv.Eventually(t, func() error { return cmp.Or(ns.read(quota), same("what the quota counts", len(quota.Status.Used), 2)) })
	ns.deployActions("a", "b")
	ns.get("/a").want(t, 200)
	ns.await("/b", 200) // the cluster may be slow to count that a's pod has gone
	ns.awaitRunning(1)
}
