//go:build cluster

package e2e

import (
	"cmp"
	"fmt"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestClusterConsoleWithoutStorageAndController(t *testing.T) {
	r := cluster(t)
	u := r.user(t)
	u.addFunction("f", "nodejs", says("old"))
	u.fn("/f").want(t, 200)
	before := u.storedObjects()
	scale := func(storage, controller int) {
		r.kubectl(t, "scale", "-n", releaseNamespace, "deployment/tenon-storage", fmt.Sprint("--replicas=", storage))
		r.scaleControllers(t, controller)
	}
	defer r.awaitReady(t)
	defer scale(1, 2)
	scale(0, 0)
	r.awaitMetric(t, "tenon_router_connected", 0)
	testenv.Eventually(t, func() error { return u.api("GET", "/functions/f/logs", nil).is(503, "storage") })

	var requests sync.WaitGroup
	requests.Go(func() { u.api("PUT", "/functions/f/code", object{"code": says("new")}).refused(t, 503, "storage") })
	zip := testenv.Zip(t, files{"main.js": says("x")})
	requests.Go(func() {
		u.upload("POST", "/functions", zip, "name", "z", "language", "nodejs").refused(t, 503, "storage")
	})
	hasFields(t, u.api("PATCH", "/functions/f", object{"public": true}).object(t, 200), object{"live": false})
	requests.Wait()
	equal(t, "objects", u.storedObjects(), before)
	u.public("/f").want(t, 200, "old")
}

// consoleRights checks that the console has a RoleBinding only in the namespaces of its own active tenants.
func consoleRights(t *testing.T) {
	t.Parallel()
	s := shared(t)
	bound := func(ns *testNamespace) bool {
		err := ns.read(&rbacv1.RoleBinding{ObjectMeta: ns.meta("tenon:console")})
		testenv.Must(t, client.IgnoreNotFound(err))
		return !apierrors.IsNotFound(err)
	}
	equal(t, "bound in a tenant by label", bound(s.tenant(t)), false)
	u := s.user(t)
	u.delete(&rbacv1.RoleBinding{ObjectMeta: u.meta("tenon:console")})
	u.awaitEvent("Failed", "tenon:console was deleted")
	testenv.Eventually(t, func() error { return u.api("GET", "/functions", nil).is(200) })
	u.label(tenant.Label, nil)
	u.awaitPhase(tenant.Removed)
	equal(t, "bound in a former tenant", bound(u.testNamespace), false)
}

// variablesForOtherImages checks variables with an image that is not built in. Such an image gets no variables along
// with the code, so each function needs a pod of its own.
func variablesForOtherImages(t *testing.T) {
	t.Parallel()
	u := shared(t).user(t)
	u.deploy(function{name: "f", code: `module.exports = (_, response) => response.end(process.env.MODE);`, env: ownImage(t, 3)})
	u.api("PATCH", "/functions/f", object{"env": object{"MODE": "$(HOME) $$"}}).want(t, 200)
	u.fn("/f").want(t, 200, "$(HOME) $$")
}

func someoneElsesQuota(t *testing.T) {
	t.Parallel()
	u := shared(t).user(t)
	hard := corev1.ResourceList{
		"count/functions.fission.io": resource.MustParse("1"), corev1.ResourceRequestsCPU: resource.MustParse("1500m"),
	}
	theirs := &corev1.ResourceQuota{ObjectMeta: u.meta("theirs"), Spec: corev1.ResourceQuotaSpec{Hard: hard}}
	u.create(theirs)
	testenv.Eventually(t, func() error { return cmp.Or(u.read(theirs), same("what it counts", len(theirs.Status.Used), 2)) })
	u.addFunction("one", "nodejs", says("x"))
	u.awaitAllowances("theirs:count/functions.fission.io=1/1", "functions=1/20")
	contains(t, u.allowances(), "/1500 ")
	before := u.storedObjects()
	u.api("POST", "/functions", object{"name": "two", "language": "python", "code": "x"}).refused(t, 403,
		"functions in the ResourceQuota theirs", "1 of 1")
	equal(t, "objects", u.storedObjects(), before)
}
