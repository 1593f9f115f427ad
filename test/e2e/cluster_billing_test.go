//go:build cluster

package e2e

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/test/testenv"
)

func init() {
	usageAdmins = func(t *testing.T, _ *server) (urls []string) {
		for _, pod := range cluster(t).pods(t, controllers) {
			urls = append(urls, adminURL(pod))
		}
		return urls
	}
}

// billTo upgrades the release to send its usage, every second, to a new receiver.
func (r *release) billTo(t *testing.T) *receiver {
	hooks := startReceiver(t)
	own := &testNamespace{t, r.server, releaseNamespace}
	secret := &corev1.Secret{ObjectMeta: own.meta("test-hooks"), StringData: map[string]string{"secret": hookSecret}}
	testenv.Must(t, client.IgnoreAlreadyExists(r.kube.Create(t.Context(), secret)))
	testenv.Must(t,
		upgrade("billing.hookURLs={"+hooks.url+"}", "billing.existingSecret="+secret.Name, "controller.extraArgs={--usage-period=1s}"))
	return hooks
}

func TestClusterBillsWhatItServed(t *testing.T) {
	calls := int64(20_000)
	if runsAll() {
		calls = 100_000
	}
	r := cluster(t)
	hooks := r.billTo(t)
	r.awaitReady(t)
	ns := r.tenant(t)
	instance := ns.warm("w", nil)

	// A POST, since Go's client would quietly send a GET again.
	traffic := startLoad(t, 16, func() answer { return ns.do("POST", "/w", strings.NewReader("x")) })
	traffic.awaitMore(t, calls/10)
	old := r.pods(t, routers)
	r.replace(t, []corev1.Pod{old[0], r.leader(t)})
	r.replace(t, append(r.pods(t, storages), old[1]))
	for traffic.calls.Load() < calls {
		traffic.awaitMore(t, 1000)
	}
	answers := traffic.stop(t)
	equal(t, "calls that the instance answered", countBodies(t, answers)[instance], len(answers))

	served := int64(len(answers)) + 1
	total := ns.awaitCalls("", served).Total
	testenv.Eventually(t, func() error {
		want := billed{Tenant: ns.name, Calls: served, GBus: total.GBMicroseconds, BytesOut: served * int64(len(instance))}
		return same("what is billed", hooks.total(ns.name), want)
	})
	hooks.awaitEvents(ns.name, "active")
	t.Logf("%d calls were served and billed", served)
}
