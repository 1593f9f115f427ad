//go:build cluster

package e2e

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/provision"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestClusterATenantDoesNotGetWhatADeletedNamespaceLeft(t *testing.T) {
	t.Parallel()
	r := cluster(t)
	deleted := r.namespace(t, unique("orphans"))
	objects := deleted.objects(function{name: "f", code: says("the deleted namespace's code")})
	key := &tenonv1.APIKey{
		ObjectMeta: deleted.meta("k"),
		Spec:       tenonv1.APIKeySpec{SHA256: strings.Repeat("0", 64), Scopes: []string{tenonv1.ScopeInvoke}},
	}
	deleted.create(append(objects, key)...)

	// Without its finalizer a namespace goes at the second request, and Kubernetes deletes nothing in it.
	namespace := deleted.object()
	testenv.Must(t, deleted.read(namespace))
	namespace.Spec.Finalizers = nil
	_, err := r.core.Namespaces().Finalize(t.Context(), namespace, metav1.UpdateOptions{})
	testenv.Must(t, err)
	deleted.delete(namespace)
	deleted.destroy()
	testenv.Eventually(t, func() error {
		return same("a deletion's time has passed", time.Since(key.CreationTimestamp.Time) > provision.MinDeletionTime, true)
	})

	ns := r.namespace(t, deleted.name, tenant.Label, "true")
	ns.awaitEvent("Failed", "left behind", "(5 in all)", "apikey/k, environment/node, function/f")
	ns.awaitPhase(tenant.Failed)
	ns.await("/f", 503)
	equal(t, "the number of pods", len(ns.instances()), 0)

	for _, object := range objects {
		ns.delete(object)
	}
	ns.awaitEvent("Failed", "(1 in all)", "apikey/k")
	ns.delete(key)
	ns.awaitPhase(tenant.Active)
	ns.deploy(function{name: "f", code: says("its own code")})
	ns.await("/f", 200, "its own code")
}
