//go:build cluster

package e2e

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/test/testenv"
)

// confinement returns the parts of a pod's spec that say what the pod may do and use.
func confinement(pod corev1.Pod) string {
	all := []any{
		pod.Spec.SecurityContext, pod.Spec.RuntimeClassName,
		pod.Spec.AutomountServiceAccountToken, pod.Spec.ServiceAccountName, pod.Spec.Volumes,
	}
	for _, c := range pod.Spec.Containers {
		all = append(all, c.Image, c.SecurityContext, c.Resources, c.VolumeMounts)
	}
	return string(asJSON(all))
}

func TestClusterStandbyPool(t *testing.T) {
	place(t, inPods)
	r := cluster(t)
	r.clear(t)
	pool := &testNamespace{t, r.server, rbac.StandbyNamespace(releaseNamespace)}
	u := bridgesFirstCalls(t, r.server, func(u *user) {
		claimed := pool.pod("f")
		u.await("/gate", 200, "1 held")
		var own []corev1.Pod
		testenv.Eventually(t, func() error {
			own = u.instances("managed", "true")
			return same("own pods that are loading", len(own), 1)
		})
		equal(t, "the standby pod's confinement", confinement(claimed), confinement(own[0]))

		u.awaitStandbys()
		others := slices.DeleteFunc(pool.instances(), func(pod corev1.Pod) bool { return pod.UID == claimed.UID || pod.Status.PodIP == "" })
		neighbour := others[0].Status.PodIP + ":9876"
		conn, err := net.Dial("tcp", neighbour) // or "blocked" would show nothing
		testenv.Must(t, err)
		testenv.Must(t, conn.Close())
		outside, err := net.Listen("tcp", publicIP()+":0")
		testenv.Must(t, err)
		defer outside.Close()
		networkProbe(func(query string) answer { return u.get("/f?" + query) }).check(t, "a standby pod", map[string]string{
			neighbour: "blocked", own[0].Status.PodIP + ":9876": "blocked", r.leader(t).Status.PodIP + ":9090": "blocked",
			"kubernetes.default.svc:443": "blocked", outside.Addr().String(): "open",
		})

		policy := &networkingv1.NetworkPolicy{ObjectMeta: pool.meta(rbac.InstancePolicy)}
		testenv.Must(t, pool.read(policy))
		want := string(asJSON(policy.Spec))
		testenv.Must(t, r.kube.Patch(t.Context(), policy,
			client.RawPatch("application/json-patch+json", []byte(`[{"op":"add","path":"/spec/egress/-","value":{}}]`))))
		testenv.Eventually(t, func() error {
			policy := &networkingv1.NetworkPolicy{ObjectMeta: pool.meta(rbac.InstancePolicy)}
			return cmp.Or(pool.read(policy), same("the policy after an edit", string(asJSON(policy.Spec)), want))
		})
	})

	// A new leader lets the assigned standby pod finish its call as its tenant's, and reuses none of the old leader's
	// standby pods.
	standby := u.get("/next").want(t, 200, "standby ").body
	marker := unique("holding")
	held := u.beginCall("/next", marker+"&get="+url.QueryEscape("http://router.fission/gate")).keepAlive()
	r.awaitOutput(t, marker)
	claimed := pool.pod("next")
	before := pool.instances()
	r.replace(t, []corev1.Pod{r.leader(t)})
	u.openGate()
	equal(t, "the standby pod of the last leader takes calls", u.get("/next").want(t, 200).body == standby, false)
	left := func(want int) error {
		return same("pods of the last leader", len(slices.DeleteFunc(pool.instances(), func(pod corev1.Pod) bool {
			return !slices.ContainsFunc(before, func(old corev1.Pod) bool { return old.UID == pod.UID })
		})), want)
	}
	testenv.Eventually(t, func() error { return left(1) })
	testenv.Must(t, pool.read(&claimed))
	held.release().want(t, 200, "200 for "+standby)
	testenv.Eventually(t, func() error { return left(0) })

	// A tenant whose own pods the cluster refuses cannot keep running on standby pods.
	u.deployActions("refused")
	tiny := []corev1.LimitRangeItem{{Type: corev1.LimitTypePod, Max: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("1Mi")}}}
	u.create(&corev1.LimitRange{ObjectMeta: u.meta("tiny"), Spec: corev1.LimitRangeSpec{Limits: tiny}})
	probe := &corev1.Pod{ObjectMeta: u.meta("probe"), Spec: claimed.Spec}
	testenv.Eventually(t, func() error {
		return lacks(fmt.Sprint(r.kube.Create(t.Context(), probe.DeepCopy(), client.DryRunAll)), "maximum memory")
	})
	u.awaitStandbys()
	hits := r.metric(t, standbyHits)
	u.await("/refused", 500, "the cluster refused")
	testenv.Eventually(t, func() error { // until a later start has been refused too
		return cmp.Or(u.get("/refused").is(500),
			same("refused starts, at least 2", r.metric(t, "tenon_cold_start_errors_total") >= 2, true))
	})
	equal(t, "its claims", r.metric(t, standbyHits)-hits, 1)

	r.setPlan(t, u.name, object{})
	testenv.Eventually(t, func() error { return same("standby pods once no plan has them", len(pool.instances()), 0) })
}
