//go:build cluster

package doctor

import (
	"testing"

	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/test/testenv"
)

// newIngress returns one of Tenon's with a change laid over it.
func newIngress(t *testing.T, namespace, change string) *networkingv1.Ingress {
	t.Helper()
	ingress := &networkingv1.Ingress{}
	testenv.Must(t, yaml.UnmarshalStrict([]byte(`
metadata: {name: acme.shop, labels: {tenon.dev/ingress-of: acme}}
spec:
  rules: [{host: shop.example, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: router, port: {number: 80}}}}]}}]`),
		ingress))
	testenv.Must(t, yaml.Unmarshal([]byte(change), ingress))
	ingress.Namespace = namespace
	return ingress
}

func TestControllerWritesOnlyIngressesToTheRouter(t *testing.T) {
	c := connect(t)
	ctx := t.Context()
	controller := client.NewDryRunClient(c.as(t, rbac.Controller))
	const named, toRouter = "only Ingresses named", "only to port 80 of the Service router"
	for change, refusal := range map[string]string{
		`spec: {}`:                     admitted,
		`metadata: {labels: null}`:     named,
		`metadata: {name: other.shop}`: named,

		`spec: {rules: [{host: "*.example"}]}`:                                           toRouter,
		`spec: {rules: [{http: {paths: [{backend: {service: {name: storagesvc}}}]}}]}`:   toRouter,
		`spec: {defaultBackend: {service: {name: router, port: {number: 80}}}}`:          toRouter,
		`metadata: {annotations: {nginx.ingress.kubernetes.io/server-snippet: "a b;"}}`:  "no configuration snippet",
		`metadata: {annotations: {nginx.ingress.kubernetes.io/proxy-body-size: "100m"}}`: admitted,
	} {
		checkAdmission(t, "creating with "+change, controller.Create(ctx, newIngress(t, c.namespace, change)), refusal)
	}
	operators := newIngress(t, c.namespace, `metadata: {labels: null}`)
	c.create(t, operators)
	checkAdmission(t, "adopting the operator's",
		controller.Patch(ctx, operators.DeepCopy(), patch(t, `metadata: {labels: {tenon.dev/ingress-of: acme}}`)), named)
	checkAdmission(t, "deleting the operator's", controller.Delete(ctx, operators), named)
	if err := controller.Create(ctx, newIngress(t, c.newTenant(t).Name, `spec: {}`)); !apierrors.IsForbidden(err) {
		t.Errorf("an Ingress in a tenant: got %v, want Forbidden", err)
	}
}
