//go:build cluster

package e2e

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

// TestClusterWalk runs the steps of docs/operator/install.md as they stand.
func TestClusterWalk(t *testing.T) {
	r := cluster(t)
	r.clear(t)
	before := r.podIdentities(t)
	ns := &testNamespace{t, r.server, "acme"}
	ns.awaitGone()
	ns.deleteAtEnd()
	page, err := os.ReadFile("../../docs/operator/install.md")
	testenv.Must(t, err)
	steps := regexp.MustCompile("(?s)## Add a tenant\n\n```sh\n(.*?)```").FindSubmatch(page)
	if steps == nil {
		t.Fatal("docs/operator/install.md has no steps")
	}
	shell := exec.Command(testenv.Program(t, "bash"), "-c", "set -e\ntrap 'kill $(jobs -p)' EXIT\n"+string(steps[1]))
	shell.Dir = "../.."
	out, err := shell.CombinedOutput()
	if err != nil {
		t.Errorf("the steps: %v", err)
	}
	contains(t, string(out), `msg="registered namespace" namespace=acme`, "data: ")
	equal(t, "Tenon's pods", r.podIdentities(t), before)
	contains(t, before, " tenon-controller ", " tenon-router ", " tenon-storage ")
}

func (ns *testNamespace) provisioned() map[string]client.Object {
	return map[string]client.Object{
		"ServiceAccount fission-fetcher": &corev1.ServiceAccount{ObjectMeta: ns.meta("fission-fetcher")},
		"ServiceAccount fission-builder": &corev1.ServiceAccount{ObjectMeta: ns.meta("fission-builder")},
		"RoleBinding tenon:controller":   &rbacv1.RoleBinding{ObjectMeta: ns.meta("tenon:controller")},
		"NetworkPolicy tenon-instances":  &networkingv1.NetworkPolicy{ObjectMeta: ns.meta("tenon-instances")},
	}
}

func TestClusterBesideAnotherConsole(t *testing.T) {
	t.Parallel()
	s := shared(t)
	for _, when := range []string{"before", "racing"} {
		ns := s.namespace(t, unique(when), tenant.Label, fmt.Sprint(when == "racing"), "managed-by", "fission-console",
			tenant.PlanLabel, standardInPods)
		theirs := []client.Object{&rbacv1.RoleBinding{
			ObjectMeta: ns.meta("fission-fetcher"), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "fission-fetcher"},
			Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Name: "fission-fetcher"}},
		}}
		ns.create(theirs[0])
		for _, name := range []string{"fission-fetcher", "fission-builder"} {
			account := &corev1.ServiceAccount{ObjectMeta: ns.meta(name), ImagePullSecrets: []corev1.LocalObjectReference{{Name: "theirs"}}}
			if err := s.kube.Create(t.Context(), account); apierrors.IsAlreadyExists(err) {
				ns.patch(account, `{"imagePullSecrets":[{"name":"theirs"}]}`)
			} else {
				testenv.Must(t, err)
			}
			theirs = append(theirs, account)
		}
		ns.label(tenant.Label, "true")
		ns.awaitPhase(tenant.Active)
		ns.deploy(function{name: "f", code: says(when)})
		ns.get("/f").want(t, 200, when)
		equal(t, "the pod's pull secrets", fmt.Sprint(ns.pod("f").Spec.ImagePullSecrets), "[{theirs}]")
		ns.neverFailed()

		ns.label(tenant.Label, nil)
		ns.awaitPhase(tenant.Removed)
		equal(t, "pods after the removal", len(ns.instances()), 0)
		for name, obj := range ns.provisioned() {
			equal(t, name+" is gone", apierrors.IsNotFound(ns.read(obj)), !strings.HasPrefix(name, "ServiceAccount"))
		}
		for _, obj := range theirs {
			version := obj.GetResourceVersion()
			testenv.Must(t, ns.read(obj))
			equal(t, "the version of their "+obj.GetName(), obj.GetResourceVersion(), version)
		}
	}
}

func TestClusterRepairsWhatIsUndone(t *testing.T) {
	t.Parallel()
	ns := shared(t).tenant(t)
	ns.deploy(function{name: "w", code: testdata(t, "actions.js"), spec: func(f *functionSpec) { f.RequestsPerPod = 10 }})
	traffic := startLoad(t, 1, func() answer { return ns.get("/w/sleep/20") })
	phases, err := ns.srv.kube.Watch(t.Context(), &corev1.NamespaceList{}, client.MatchingFields{"metadata.name": ns.name}, fromCache())
	testenv.Must(t, err)
	defer phases.Stop()
	repaired := func(what, how string) {
		t.Helper()
		ns.awaitEvent("Failed", "the "+what+" was "+how)
		for _, want := range []tenant.Phase{tenant.Failed, tenant.Active} {
			for got := tenant.Phase(""); got != want; {
				nsObject, ok := (<-phases.ResultChan()).Object.(*corev1.Namespace)
				if !ok {
					t.Fatalf("the watch ended before the phase %s", want)
				}
				got = tenant.PhaseOf(nsObject)
			}
		}
		testenv.Must(t, ns.read(ns.provisioned()[what]))
	}
	for what, obj := range ns.provisioned() {
		ns.delete(obj)
		repaired(what, "deleted")
	}

	policy := &networkingv1.NetworkPolicy{ObjectMeta: ns.meta("tenon-instances")}
	ns.patch(policy, `{"spec":{"egress":[{}]}}`)
	repaired("NetworkPolicy tenon-instances", "changed")
	testenv.Must(t, ns.read(policy))
	equal(t, "the first rule names where to", len(policy.Spec.Egress[0].To) > 0, true)
	binding := &rbacv1.RoleBinding{ObjectMeta: ns.meta("tenon:controller")}
	ns.patch(binding, `{"subjects":[{"kind":"User","name":"someone"}]}`)
	repaired("RoleBinding tenon:controller", "changed")
	equal(t, "instances that answered", len(countBodies(t, traffic.stop(t))), 1)

	t.Run("a pod that slips out of its policy is deleted", func(t *testing.T) {
		ns := ns.in(t)
		pod := ns.pod("w")
		ns.patch(&pod, `{"metadata":{"labels":{"tenon.dev/instance":null}}}`)
		testenv.Eventually(t, func() error { return same("it is gone", apierrors.IsNotFound(ns.read(&pod)), true) })
		ns.get("/w").want(t, 200)
	})
}

// refuseWith has the API server answer Tenon's writes in a namespace with a status, while that is not 0.
func refuseWith(t *testing.T, r *release, namespace string, status *atomic.Int32) {
	t.Helper()
	own := r.ownAddress(t)
	certificate, key, err := cert.GenerateSelfSignedCertKey(own, nil, nil)
	testenv.Must(t, err)
	pair, err := tls.X509KeyPair(certificate, key)
	testenv.Must(t, err)

	hook := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		var review admissionv1.AdmissionReview
		_ = json.NewDecoder(req.Body).Decode(&review)
		code := status.Load()
		review.Response = &admissionv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: code == 0, Result: &metav1.Status{Code: code, Message: http.StatusText(int(code))},
		}
		_ = json.NewEncoder(w).Encode(review)
	}))
	testenv.Must(t, hook.Listener.Close())
	hook.Listener, err = net.Listen("tcp", net.JoinHostPort(own, "0"))
	testenv.Must(t, err)
	hook.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	hook.StartTLS()
	t.Cleanup(hook.Close)

	webhook := fmt.Sprintf(`{"apiVersion":"admissionregistration.k8s.io/v1","kind":"ValidatingWebhookConfiguration",
		"metadata":{"name":%q},
		"webhooks":[{"name":"refuse.test.tenon.dev","admissionReviewVersions":["v1"],"sideEffects":"None",
		"clientConfig":{"url":%q,"caBundle":%s},
		"namespaceSelector":{"matchLabels":{"kubernetes.io/metadata.name":%[1]q}},
		"rules":[{"apiGroups":["*"],"apiVersions":["*"],"operations":["CREATE"],
		"resources":["rolebindings","serviceaccounts","networkpolicies"]}]}]}`,
		namespace, hook.URL, asJSON(certificate))
	out, err := r.tryKubectl(t, webhook, "create", "-f", "-")
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	t.Cleanup(func() { _ = exec.Command("kubectl", "delete", "validatingwebhookconfiguration", namespace).Run() })
}

func TestClusterRecoversFromAnAPIServerThatRefuses(t *testing.T) {
	t.Parallel()
	r := cluster(t)
	for _, code := range []int32{http.StatusServiceUnavailable, http.StatusForbidden} {
		ns := r.namespace(t, unique("refused"))
		status := &atomic.Int32{}
		status.Store(code)
		refuseWith(t, r, ns.name, status)
		why := http.StatusText(int(code))
		testenv.Eventually(t, func() error {
			return lacks(fmt.Sprint(r.kube.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: ns.meta("probe")}, client.DryRunAll)),
				why)
		})
		ns.create(ns.objects(function{name: "f", code: says("hi"), env: withPool(1)})...)
		ns.label(tenant.Label, "true")
		ns.awaitPhase(tenant.Failed)
		ns.awaitEvent("Failed", "access: make the RoleBinding", why)
		ns.getAsOperator("/f").want(t, 503, why)
		equal(t, "pods without access and isolation", len(ns.instances()), 0)

		status.Store(0)
		ns.awaitPhase(tenant.Active)
		ns.await("/f", 200, "hi")
		r.awaitOutput(t, `msg="resync succeeded" namespace=`+ns.name)
	}
}

func TestClusterRoleWithoutAPermissionSaysWhich(t *testing.T) {
	r := cluster(t)
	r.clear(t)
	binding := &rbacv1.ClusterRoleBinding{ObjectMeta: metav1.ObjectMeta{Name: "tenon:router"}}
	ns := &testNamespace{t, r.server, releaseNamespace}
	testenv.Must(t, ns.read(binding))
	subjects := asJSON(binding.Subjects)
	restore := func() { ns.patch(binding, `{"subjects":%s}`, subjects) }
	func() {
		ns.patch(binding, `{"subjects":null}`)
		defer restore()
		old := r.pods(t, routers)
		ns.delete(&old[0])
		testenv.Eventually(t, func() error {
			for _, pod := range r.pods(t, routers) {
				if pod.Name != old[1].Name && pod.Status.PodIP != "" {
					return cmp.Or(
						fetch(t.Context(), "GET", adminURL(pod)+"/readyz", nil).is(503,
							"watch httptriggers.fission.io in all namespaces", "tenon doctor"),
						fetch(t.Context(), "GET", "http://"+pod.Status.PodIP+":8888/any", nil).is(503, "not ready"))
				}
			}
			return fmt.Errorf("no new router")
		})
	}()
	r.awaitReady(t)
}

func TestClusterOwnNamespaceIsNoTenant(t *testing.T) {
	t.Parallel()
	ns := &testNamespace{t, shared(t), releaseNamespace}
	ns.label(tenant.Label, "true")
	defer ns.label(tenant.Label, nil)
	ns.awaitEvent("Reserved", "own namespace")
	equal(t, "there is no binding", apierrors.IsNotFound(ns.read(ns.provisioned()["RoleBinding tenon:controller"])), true)
}
