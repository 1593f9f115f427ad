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
	before := r.generation(t)
	sp := &space{t, r.server, "acme"}
	sp.awaitGone()
	sp.deleteAtEnd()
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
	equal(t, "Tenon's pods", r.generation(t), before)
	contains(t, before, " tenon-controller ", " tenon-router ", " tenon-storage ")
}

func (sp *space) provisioned() map[string]client.Object {
	return map[string]client.Object{
		"ServiceAccount fission-fetcher": &corev1.ServiceAccount{ObjectMeta: sp.meta("fission-fetcher")},
		"ServiceAccount fission-builder": &corev1.ServiceAccount{ObjectMeta: sp.meta("fission-builder")},
		"RoleBinding tenon:controller":   &rbacv1.RoleBinding{ObjectMeta: sp.meta("tenon:controller")},
		"NetworkPolicy tenon-instances":  &networkingv1.NetworkPolicy{ObjectMeta: sp.meta("tenon-instances")},
	}
}

func TestClusterBesideAnotherConsole(t *testing.T) {
	t.Parallel()
	s := shared(t)
	for _, when := range []string{"before", "racing"} {
		sp := s.namespace(t, unique(when), tenant.Label, fmt.Sprint(when == "racing"), "managed-by", "fission-console")
		theirs := []client.Object{&rbacv1.RoleBinding{
			ObjectMeta: sp.meta("fission-fetcher"), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "fission-fetcher"},
			Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Name: "fission-fetcher"}},
		}}
		sp.create(theirs[0])
		for _, name := range []string{"fission-fetcher", "fission-builder"} {
			account := &corev1.ServiceAccount{ObjectMeta: sp.meta(name), ImagePullSecrets: []corev1.LocalObjectReference{{Name: "theirs"}}}
			if err := s.kube.Create(t.Context(), account); apierrors.IsAlreadyExists(err) {
				sp.patch(account, `{"imagePullSecrets":[{"name":"theirs"}]}`)
			} else {
				testenv.Must(t, err)
			}
			theirs = append(theirs, account)
		}
		sp.label(tenant.Label, "true")
		sp.awaitPhase(tenant.Active)
		sp.deploy(function{name: "f", code: says(when)})
		sp.get("/f").want(t, 200, when)
		equal(t, "the pod's pull secrets", fmt.Sprint(sp.pod("f").Spec.ImagePullSecrets), "[{theirs}]")
		sp.neverFailed()

		sp.label(tenant.Label, nil)
		sp.awaitPhase(tenant.Removed)
		equal(t, "pods after the removal", len(sp.instances()), 0)
		for name, obj := range sp.provisioned() {
			equal(t, name+" is gone", apierrors.IsNotFound(sp.read(obj)), !strings.HasPrefix(name, "ServiceAccount"))
		}
		for _, obj := range theirs {
			version := obj.GetResourceVersion()
			testenv.Must(t, sp.read(obj))
			equal(t, "the version of their "+obj.GetName(), obj.GetResourceVersion(), version)
		}
	}
}

func TestClusterRepairsWhatIsUndone(t *testing.T) {
	t.Parallel()
	sp := shared(t).tenant(t)
	sp.deploy(function{name: "w", code: testdata(t, "worker.js"), spec: func(f *functionSpec) { f.RequestsPerPod = 10 }})
	traffic := startLoad(t, 1, func() answer { return sp.get("/w/sleep/20") })
	phases, err := sp.srv.kube.Watch(t.Context(), &corev1.NamespaceList{}, client.MatchingFields{"metadata.name": sp.name}, fromCache())
	testenv.Must(t, err)
	defer phases.Stop()
	repaired := func(what, how string) {
		t.Helper()
		sp.awaitEvent("Failed", "the "+what+" was "+how)
		for _, want := range []tenant.Phase{tenant.Failed, tenant.Active} {
			for got := tenant.Phase(""); got != want; {
				ns, ok := (<-phases.ResultChan()).Object.(*corev1.Namespace)
				if !ok {
					t.Fatalf("the watch ended before the phase %s", want)
				}
				got = tenant.PhaseOf(ns)
			}
		}
		testenv.Must(t, sp.read(sp.provisioned()[what]))
	}
	for what, obj := range sp.provisioned() {
		sp.delete(obj)
		repaired(what, "deleted")
	}

	policy := &networkingv1.NetworkPolicy{ObjectMeta: sp.meta("tenon-instances")}
	sp.patch(policy, `{"spec":{"egress":[{}]}}`)
	repaired("NetworkPolicy tenon-instances", "changed")
	testenv.Must(t, sp.read(policy))
	equal(t, "the first rule names where to", len(policy.Spec.Egress[0].To) > 0, true)
	binding := &rbacv1.RoleBinding{ObjectMeta: sp.meta("tenon:controller")}
	sp.patch(binding, `{"subjects":[{"kind":"User","name":"someone"}]}`)
	repaired("RoleBinding tenon:controller", "changed")
	equal(t, "instances that answered", len(bodies(t, traffic.stop(t))), 1)

	t.Run("a pod that slips out of its policy is deleted", func(t *testing.T) {
		sp := sp.in(t)
		pod := sp.pod("w")
		sp.patch(&pod, `{"metadata":{"labels":{"tenon.dev/instance":null}}}`)
		testenv.Eventually(t, func() error { return same("it is gone", apierrors.IsNotFound(sp.read(&pod)), true) })
		sp.get("/w").want(t, 200)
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

	out, err := r.tryKubectl(t, fmt.Sprintf(`{"apiVersion":"admissionregistration.k8s.io/v1","kind":"ValidatingWebhookConfiguration","metadata":{"name":%q},
		"webhooks":[{"name":"refuse.test.tenon.dev","admissionReviewVersions":["v1"],"sideEffects":"None","clientConfig":{"url":%q,"caBundle":%s},
		"namespaceSelector":{"matchLabels":{"kubernetes.io/metadata.name":%[1]q}},
		"rules":[{"apiGroups":["*"],"apiVersions":["*"],"operations":["CREATE"],"resources":["rolebindings","serviceaccounts","networkpolicies"]}]}]}`,
		namespace, hook.URL, asJSON(certificate)), "create", "-f", "-")
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	t.Cleanup(func() { _ = exec.Command("kubectl", "delete", "validatingwebhookconfiguration", namespace).Run() })
}

func TestClusterRecoversFromAnAPIServerThatRefuses(t *testing.T) {
	t.Parallel()
	r := cluster(t)
	for _, code := range []int32{http.StatusServiceUnavailable, http.StatusForbidden} {
		sp, status := r.namespace(t, unique("refused")), &atomic.Int32{}
		status.Store(code)
		refuseWith(t, r, sp.name, status)
		why := http.StatusText(int(code))
		testenv.Eventually(t, func() error {
			return lacks(fmt.Sprint(r.kube.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: sp.meta("probe")}, client.DryRunAll)), why)
		})
		sp.create(sp.objects(function{name: "f", code: says("hi"), env: withPool(1)})...)
		sp.label(tenant.Label, "true")
		sp.awaitPhase(tenant.Failed)
		sp.awaitEvent("Failed", "access: make the RoleBinding", why)
		sp.getAsOperator("/f").want(t, 503, why)
		equal(t, "pods without access and isolation", len(sp.instances()), 0)

		status.Store(0)
		sp.awaitPhase(tenant.Active)
		sp.await("/f", 200, "hi")
		r.awaitOutput(t, `msg="resync succeeded" namespace=`+sp.name)
	}
}

func TestClusterRoleWithoutAPermissionSaysWhich(t *testing.T) {
	r := cluster(t)
	r.clear(t)
	binding := &rbacv1.ClusterRoleBinding{ObjectMeta: metav1.ObjectMeta{Name: "tenon:router"}}
	sp := &space{t, r.server, releaseNamespace}
	testenv.Must(t, sp.read(binding))
	subjects := asJSON(binding.Subjects)
	restore := func() { sp.patch(binding, `{"subjects":%s}`, subjects) }
	func() {
		sp.patch(binding, `{"subjects":null}`)
		defer restore()
		old := r.pods(t, routers)
		sp.delete(&old[0])
		testenv.Eventually(t, func() error {
			for _, pod := range r.pods(t, routers) {
				if pod.Name != old[1].Name && pod.Status.PodIP != "" {
					return cmp.Or(
						fetch(t.Context(), "GET", adminURL(pod)+"/readyz", nil).is(503, "watch httptriggers.fission.io in all namespaces", "tenon doctor"),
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
	sp := &space{t, shared(t), releaseNamespace}
	sp.label(tenant.Label, "true")
	defer sp.label(tenant.Label, nil)
	sp.awaitEvent("Reserved", "own namespace")
	equal(t, "there is no binding", apierrors.IsNotFound(sp.read(sp.provisioned()["RoleBinding tenon:controller"])), true)
}
