package e2e

import (
	"cmp"
	"testing"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestServeSaysThatItHasNoIngress(t *testing.T) {
	t.Parallel()
	ns := shared(t).namespace(t, unique("t"))
	trigger := ns.trigger("shop", "shop", fissionv1.HTTPTriggerSpec{Host: ns.host(), Prefix: "/shop", CreateIngress: true})
	ns.create(trigger)
	ns.label(tenant.Label, "true")
	ns.awaitEvent("IngressNotMade", "tenon serve has none")
	ns.patch(trigger, `{"spec":{"createingress":false}}`)
	ns.awaitIngressStatus("shop", "")
	ns.patch(trigger, `{"spec":{"createingress":true}}`)
	ns.awaitIngressStatus("shop", "tenon serve has none")
}

// awaitIngressStatus waits for a status with the text or, for "", for none.
func (ns *testNamespace) awaitIngressStatus(name, text string) {
	ns.t.Helper()
	testenv.Eventually(ns.t, func() error {
		trigger := &fissionv1.HTTPTrigger{ObjectMeta: ns.meta(name)}
		return cmp.Or(ns.read(trigger), lacks(trigger.Status.Ingress, text),
			same("there is a status", trigger.Status.Ingress != "", text != ""))
	})
}
