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

func (sp *space) ingress(trigger string) *networkingv1.Ingress {
	return &networkingv1.Ingress{ObjectMeta: metav1.ObjectMeta{Namespace: releaseNamespace, Name: sp.name + "." + trigger}}
}

func (sp *space) askIngress(name string, config fissionv1.IngressConfig) *fissionv1.HTTPTrigger {
	sp.t.Helper()
	trigger := sp.trigger(name, "f", fissionv1.HTTPTriggerSpec{Prefix: "/" + sp.name + name, CreateIngress: true, IngressConfig: config})
	sp.create(trigger)
	return trigger
}

// awaitIngress waits for the Ingress of the trigger shop to have the texts in its JSON, and returns that.
func (sp *space) awaitIngress(texts ...string) (text string) {
	sp.t.Helper()
	testenv.Eventually(sp.t, func() error {
		found := sp.ingress("shop")
		err := sp.read(found)
		found.ManagedFields = nil
		text = string(asJSON(found))
		return cmp.Or(err, lacks(text, texts...))
	})
	return text
}

func (sp *space) awaitNoIngress(trigger string) {
	sp.t.Helper()
	testenv.Eventually(sp.t, func() error {
		return same("the Ingress is gone", apierrors.IsNotFound(sp.read(sp.ingress(trigger))), true)
	})
}

// placeIngress makes one as the operator, under the name that a trigger's would have.
func (sp *space) placeIngress(trigger, host, service string, labels map[string]string) *networkingv1.Ingress {
	sp.t.Helper()
	made := sp.ingress(trigger)
	backend := networkingv1.IngressBackend{Service: &networkingv1.IngressServiceBackend{Name: service, Port: networkingv1.ServiceBackendPort{Number: 80}}}
	made.Labels, made.Spec.Rules = labels, []networkingv1.IngressRule{{Host: host}}
	made.Spec.Rules[0].HTTP = &networkingv1.HTTPIngressRuleValue{Paths: []networkingv1.HTTPIngressPath{{Path: "/", PathType: new(networkingv1.PathTypePrefix), Backend: backend}}}
	sp.create(made)
	sp.t.Cleanup(func() { _ = sp.srv.kube.Delete(context.Background(), made) })
	return made
}

func TestClusterIngressesLeaveOtherApplicationsAlone(t *testing.T) {
	t.Parallel()
	sp, wiki, host := shared(t).tenant(t), shared(t).namespace(t, unique("wiki")), unique("wiki")+".example"
	theirs := &networkingv1.Ingress{ObjectMeta: wiki.meta("wiki"), Spec: networkingv1.IngressSpec{Rules: []networkingv1.IngressRule{{Host: host}}}}
	wiki.create(theirs)
	sp.askIngress("shop", fissionv1.IngressConfig{Host: host, Path: "/login"})
	sp.awaitEvent("IngressNotMade", "another application's")
	sp.awaitNoIngress("shop")
	wiki.delete(theirs)
	sp.awaitIngress(`"host":"` + host)
}

func TestClusterIngresses(t *testing.T) {
	t.Parallel()
	sp, rival, host := shared(t).tenant(t), shared(t).tenant(t), unique("shop")+".example"
	operators := sp.placeIngress("taken", "console."+host, "tenon-console", nil)
	sp.placeIngress("orphan", "old."+host, "router", map[string]string{ingress.TenantLabel: sp.name}) // as if its trigger had gone while Tenon was down

	shop := sp.askIngress("shop", fissionv1.IngressConfig{Host: host, Path: "/shop", TLS: "tenon-credentials", Annotations: map[string]string{
		nginxAnnotation + "proxy-body-size": "8m", nginxAnnotation + "server-snippet": "return 200;",
	}})
	sp.askIngress("taken", fissionv1.IngressConfig{Host: sp.host(), Path: "/"})
	sp.askIngress("console", fissionv1.IngressConfig{Host: "console." + host, Path: "/"})
	omits(t, sp.awaitIngress(`"host":"`+host, `"path":"/shop"`, `"name":"router","port":{"number":80}`, `proxy-body-size":"8m"`,
		fmt.Sprintf(`"secretName":"tls.%s.tenon-credentials"`, sp.name)), "snippet")
	rival.askIngress("shop", fissionv1.IngressConfig{Host: host, Path: "/other"})
	rival.askIngress("own", fissionv1.IngressConfig{Host: sp.host(), Path: "/"})
	sp.awaitEvent("IngressAltered", "server-snippet", "tenon-credentials")
	sp.awaitEvent("IngressNotMade", "is the operator's")
	sp.awaitEvent("IngressNotMade", "Tenon did not make")
	rival.awaitEvent("IngressNotMade", "older claim on the host")
	rival.awaitEvent("IngressNotMade", "only the host "+rival.host())
	sp.awaitNoIngress("orphan")
	sp.awaitNoIngress("console")
	rival.awaitNoIngress("shop")

	sp.patch(sp.ingress("shop"), `{"metadata":{"annotations":{%q:"1g"}},"spec":{"tls":null}}`, nginxAnnotation+"proxy-body-size")
	sp.awaitIngress(`proxy-body-size":"8m"`, "secretName")
	sp.delete(sp.ingress("shop"))
	sp.awaitIngress()
	sp.patch(shop, `{"spec":{"ingressconfig":{"path":"/moved","tls":null,"annotations":null}}}`)
	omits(t, sp.awaitIngress(`"path":"/moved"`), "proxy-body-size", "secretName")
	sp.awaitEvent("IngressMade", host, "/moved")

	sp.delete(shop)
	sp.awaitNoIngress("shop")
	rival.awaitIngress(`"host":"` + host)
	rival.label(tenant.Label, nil)
	rival.awaitNoIngress("shop")
	version := operators.ResourceVersion
	testenv.Must(t, sp.read(operators))
	equal(t, "the version of the operator's Ingress", operators.ResourceVersion, version)
}
