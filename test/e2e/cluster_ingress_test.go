//go:build cluster

package e2e

import (
	"cmp"
	"context"
	"fmt"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/router/ingress"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

const nginxAnnotation = "nginx.ingress.kubernetes.io/"

func (ns *testNamespace) ingress(trigger string) *networkingv1.Ingress {
	return &networkingv1.Ingress{ObjectMeta: metav1.ObjectMeta{Namespace: releaseNamespace, Name: ns.name + "." + trigger}}
}

func (ns *testNamespace) askIngress(name string, config fissionv1.IngressConfig) *fissionv1.HTTPTrigger {
	ns.t.Helper()
	trigger := ns.trigger(name, "f", fissionv1.HTTPTriggerSpec{Prefix: "/" + ns.name + name, CreateIngress: true, IngressConfig: config})
	ns.create(trigger)
	return trigger
}

// awaitIngress waits for the Ingress of the trigger shop to have the texts in its JSON, and returns that.
func (ns *testNamespace) awaitIngress(texts ...string) (text string) {
	ns.t.Helper()
	testenv.Eventually(ns.t, func() error {
		found := ns.ingress("shop")
		err := ns.read(found)
		found.ManagedFields = nil
		text = string(asJSON(found))
		return cmp.Or(err, lacks(text, texts...))
	})
	return text
}

func (ns *testNamespace) awaitNoIngress(trigger string) {
	ns.t.Helper()
	testenv.Eventually(ns.t, func() error {
		return same("the Ingress is gone", apierrors.IsNotFound(ns.read(ns.ingress(trigger))), true)
	})
}

// placeIngress makes one as the operator, under the name that a trigger's would have.
func (ns *testNamespace) placeIngress(trigger, host, service string, labels map[string]string) *networkingv1.Ingress {
	ns.t.Helper()
	made := ns.ingress(trigger)
	backend := networkingv1.IngressBackend{
		Service: &networkingv1.IngressServiceBackend{Name: service, Port: networkingv1.ServiceBackendPort{Number: 80}},
	}
	made.Labels = labels
	made.Spec.Rules = []networkingv1.IngressRule{{Host: host}}
	made.Spec.Rules[0].HTTP = &networkingv1.HTTPIngressRuleValue{
		Paths: []networkingv1.HTTPIngressPath{{Path: "/", PathType: new(networkingv1.PathTypePrefix), Backend: backend}},
	}
	ns.create(made)
	ns.t.Cleanup(func() { _ = ns.srv.kube.Delete(context.Background(), made) })
	return made
}

func TestClusterIngressesLeaveOtherApplicationsAlone(t *testing.T) {
	t.Parallel()
	ns := shared(t).tenant(t)
	wiki := shared(t).namespace(t, unique("wiki"))
	host := unique("wiki") + ".example"
	theirs := &networkingv1.Ingress{
		ObjectMeta: wiki.meta("wiki"), Spec: networkingv1.IngressSpec{Rules: []networkingv1.IngressRule{{Host: host}}},
	}
	wiki.create(theirs)
	ns.askIngress("shop", fissionv1.IngressConfig{Host: host, Path: "/login"})
	ns.awaitEvent("IngressNotMade", "another application's")
	ns.awaitNoIngress("shop")
	wiki.delete(theirs)
	ns.awaitIngress(`"host":"` + host)
}

func TestClusterIngresses(t *testing.T) {
	t.Parallel()
	ns := shared(t).tenant(t)
	rival := shared(t).tenant(t)
	host := unique("shop") + ".example"
	operators := ns.placeIngress("taken", "console."+host, "tenon-console", nil)
	// As if its trigger had gone while Tenon was down.
	ns.placeIngress("orphan", "old."+host, "router", map[string]string{ingress.TenantLabel: ns.name})

	shop := ns.askIngress("shop", fissionv1.IngressConfig{
		Host: host, Path: "/shop", TLS: "tenon-credentials",
		Annotations: map[string]string{nginxAnnotation + "proxy-body-size": "8m", nginxAnnotation + "server-snippet": "return 200;"},
	})
	ns.askIngress("taken", fissionv1.IngressConfig{Host: ns.host(), Path: "/"})
	ns.askIngress("console", fissionv1.IngressConfig{Host: "console." + host, Path: "/"})
	omits(t, ns.awaitIngress(`"host":"`+host, `"path":"/shop"`, `"name":"router","port":{"number":80}`, `proxy-body-size":"8m"`,
		fmt.Sprintf(`"secretName":"tls.%s.tenon-credentials"`, ns.name)), "snippet")
	rival.askIngress("shop", fissionv1.IngressConfig{Host: host, Path: "/other"})
	rival.askIngress("own", fissionv1.IngressConfig{Host: ns.host(), Path: "/"})
	ns.awaitEvent("IngressAltered", "server-snippet", "tenon-credentials")
	ns.awaitEvent("IngressNotMade", "is the operator's")
	ns.awaitEvent("IngressNotMade", "Tenon did not make")
	rival.awaitEvent("IngressNotMade", "older claim on the host")
	rival.awaitEvent("IngressNotMade", "only the host "+rival.host())
	ns.awaitNoIngress("orphan")
	ns.awaitNoIngress("console")
	rival.awaitNoIngress("shop")

	ns.patch(ns.ingress("shop"), `{"metadata":{"annotations":{%q:"1g"}},"spec":{"tls":null}}`, nginxAnnotation+"proxy-body-size")
	ns.awaitIngress(`proxy-body-size":"8m"`, "secretName")
	ns.delete(ns.ingress("shop"))
	ns.awaitIngress()
	ns.patch(shop, `{"spec":{"ingressconfig":{"path":"/moved","tls":null,"annotations":null}}}`)
	omits(t, ns.awaitIngress(`"path":"/moved"`), "proxy-body-size", "secretName")
	ns.awaitEvent("IngressMade", host, "/moved")

	ns.delete(shop)
	ns.awaitNoIngress("shop")
	rival.awaitIngress(`"host":"` + host)
	rival.label(tenant.Label, nil)
	rival.awaitNoIngress("shop")
	version := operators.ResourceVersion
	testenv.Must(t, ns.read(operators))
	equal(t, "the version of the operator's Ingress", operators.ResourceVersion, version)
}
