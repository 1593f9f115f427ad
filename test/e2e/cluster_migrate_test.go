//go:build cluster

package e2e

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestClusterTenantsMakeTheRoundTrip(t *testing.T) {
	t.Parallel()
	whole, err := filepath.Abs("../../bin/tenon")
	testenv.Must(t, err)
	if exec.Command(whole, "version").Run() != nil {
		testenv.Missing(t, "bin/tenon, which has tenon serve; run make build")
	}
	roundTrip(t, whole, shared(t))
}

// connector is the Deployment that Fission makes for a queue trigger with the UID given.
const connector = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: orders, ownerReferences: [{apiVersion: fission.io/v1, kind: MessageQueueTrigger, name: orders, uid: %s}]}
spec:
  replicas: 0
  selector: {matchLabels: {app: orders}}
  template: {metadata: {labels: {app: orders}}, spec: {containers: [{name: orders, image: unused}]}}
`

// It is not parallel, since --apply acts on the whole cluster.
func TestClusterMigration(t *testing.T) {
	r := cluster(t)
	fission, shop := r.namespace(t, unique("faas")), r.namespace(t, unique("shop"))
	code := says("from Fission")
	crd := "crd/canaryconfigs.fission.io"
	pkg := shop.withArchive("f", oldArchive("http://storagesvc."+fission.name, code))
	standIn := strings.NewReplacer("$FISSION", fission.name, "$SHOP", shop.name, "$ID", oldID(code), "$CODE", string(asJSON(code)),
		"$IMAGE", cmp.Or(os.Getenv("TENON_TEST_NODEJS_IMAGE"), "node:22-slim")).Replace(testdata(t, "fission-stand-in.yaml"))
	t.Cleanup(func() {
		kubectl := testenv.Program(t, "kubectl")
		_ = r.shell(context.Background(), kubectl, "delete",
			"clusterrolebinding,validatingwebhookconfiguration", "-l", "stand-in="+fission.name).Run()
		// Or tenon doctor would find Fission.
		_ = r.shell(context.Background(), kubectl, "delete", "deployment", "-n", fission.name, "--all").Run()
		_ = r.shell(context.Background(), kubectl, "patch", crd, "--type=merge", "-p", `{"spec":{"names":{"shortNames":null}}}`).Run()
	})
	if out, err := r.tryKubectl(t, standIn, "create", "-f", "-"); err != nil {
		t.Fatal(err, out)
	}
	r.kubectl(t, "patch", crd, "--type=merge", "-p", `{"spec":{"names":{"shortNames":["earlier"]}}}`)
	r.kubectl(t, "rollout", "status", "-n", fission.name, "deployment/storagesvc")
	r.kubectl(t, "wait", "-n", shop.name, "--timeout=2m", "--for=jsonpath={.status.observedGeneration}=1", "deployment/builder")
	r.kubectl(t, "wait", "-n", shop.name, "--timeout=2m", "--for=jsonpath={.status.replicas}=1", "deployment/pool")
	left := func() string {
		return r.kubectl(t, "get", "-n", shop.name, "-o", "name", "-l", "stand-in="+fission.name,
			"deployment,replicaset,service,hpa,pod,validatingwebhookconfiguration") +
			r.kubectl(t, "get", crd, "-o", "jsonpath={.spec.names.shortNames}")
	}
	accounts := func() string {
		return r.kubectl(t, "get", "-n", shop.name, "-o", "jsonpath={.items[*].metadata.resourceVersion}",
			"serviceaccount/fission-fetcher", "clusterrolebinding/"+fission.name)
	}
	before := left()
	untouched := accounts()
	first, second := r.namespace(t, unique("a")), r.namespace(t, unique("b"))
	for _, ns := range []*testNamespace{first, second} {
		ns.create(ns.objects(function{name: "f", code: code})[:3]...)
		ns.create(ns.trigger("web", "f", triggerSpec{Host: shop.name + ".example", Prefix: "/" + ns.name, CreateIngress: true}))
	}
	queue := &fissionv1.MessageQueueTrigger{ObjectMeta: first.meta("orders"), Spec: fissionv1.MessageQueueTriggerSpec{
		Kind: "keda", MessageQueueType: "rabbitmq", Topic: "orders",
		FunctionReference: fissionv1.FunctionReference{Type: fissionv1.ReferenceByName, Name: "f"},
	}}
	first.create(queue)
	if out, err := r.tryKubectl(t, fmt.Sprintf(connector, queue.UID), "create", "-n", first.name, "-f", "-"); err != nil {
		t.Fatal(err, out)
	}

	report := r.migrationReport(t)
	equal(t, "the installations", report.Fission+" "+report.Tenon, fission.name+" "+releaseNamespace)
	contains(t, report.about(""), "--apply will refuse", "deployment executor",
		"Fission's router asks for a login", "an Ingress to its own router for 1 trigger")
	contains(t, report.about(first.name), "fails queues MessageQueueTrigger/orders", "rabbitmq", "Its KEDA connector is still there")
	contains(t, report.about(first.name)+report.about(second.name), "has an Ingress for "+shop.name+".example too")
	contains(t, report.about(shop.name), "working [f]", "It would not be a tenant",
		"the account "+shop.name+"/fission-fetcher cluster-admin")
	contains(t, fmt.Sprint(report.Apply), "copy 1 archive", "update 1 CRD",
		"2 Deployments, 1 HorizontalPodAutoscaler", "1 Service, 1 ValidatingWebhookConfiguration")
	contains(t, r.runTenon(t, 1, "migrate", "--apply"), "nothing was changed", fission.name+"/executor", "kubectl scale")
	contains(t, r.runTenon(t, 0, "migrate", "--apply", "--archives-only"), "copied 1 archive")
	equal(t, "what is there", left(), before)

	r.kubectl(t, "scale", "-n", fission.name, "--replicas=0", "deployment/executor")
	testenv.Eventually(t, func() error {
		return same("the executor's pods", r.kubectl(t, "get", "pods", "-n", fission.name, "-l", "svc=executor", "-o", "name"), "")
	})
	contains(t, r.runTenon(t, 0, "migrate", "--apply"), "wrote the CRDs of canaryconfigs", "deleted Fission's", "Done.")
	testenv.Eventually(t, func() error {
		return same("what is left", left(),
			"service/own\nvalidatingwebhookconfiguration.admissionregistration.k8s.io/"+fission.name+"-policy\n")
	})

	r.kubectl(t, "scale", "-n", fission.name, "--replicas=0", "deployment/storagesvc")
	shop.label(tenant.Label, "true")
	shop.await("/f", 200, "from Fission")
	pod := shop.pod("f")
	omits(t, r.runTenon(t, 0, "migrate", "--apply"), "copied", "wrote", "deleted")
	now := &fissionv1.Package{ObjectMeta: shop.meta("f")}
	kept := &corev1.Pod{ObjectMeta: shop.meta(pod.Name)}
	testenv.Must(t, cmp.Or(shop.read(now), shop.read(kept)))
	equal(t, "the Package's version", now.ResourceVersion, pkg.ResourceVersion)
	equal(t, "Tenon's pod is kept", kept.DeletionTimestamp == nil, true)

	// The account is cluster-admin, and Tenon has neither changed nor used that.
	equal(t, "the versions of Fission's account and binding", accounts(), untouched)
	equal(t, "the pod has a token", *pod.Spec.AutomountServiceAccountToken, false)
	for _, role := range r.pods(t, controllers, routers, consoles, storages) {
		equal(t, "the account of "+role.Name, role.Spec.ServiceAccountName, "tenon-"+role.Spec.Containers[0].Name)
	}
	omits(t, r.kubectl(t, "get", "rolebindings", "-n", shop.name, "-o", "jsonpath={.items[*].subjects[*].name}"), "fission-")
	contains(t, r.runTenon(t, 1, "migrate", "--back", "--apply"), "Tenon's controller still runs")
}
