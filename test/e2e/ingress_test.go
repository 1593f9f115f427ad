package e2e

import (
	"cmp"
	"testing"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestServeSaysThatItHasNoIngress(t *testing.T) {
	t.Parallel()
	sp := shared(t).tenant(t)
	trigger := sp.trigger("shop", "shop", fissionv1.HTTPTriggerSpec{Host: sp.host(), Prefix: "/shop", CreateIngress: true})
	sp.create(trigger)
	sp.awaitEvent("IngressNotMade", "tenon serve has none")
	sp.patch(trigger, `{"spec":{"createingress":false}}`)
	sp.awaitIngressStatus("shop", "")
}

// awaitIngressStatus waits for a status with the text or, for "", for none.
func (sp *space) awaitIngressStatus(name, text string) {
	sp.t.Helper()
	testenv.Eventually(sp.t, func() error {
		trigger := &fissionv1.HTTPTrigger{ObjectMeta: sp.meta(name)}
		return cmp.Or(sp.read(trigger), lacks(trigger.Status.Ingress, text), same("there is a status", trigger.Status.Ingress != "", text != ""))
	})
}
