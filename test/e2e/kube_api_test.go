package e2e

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

const allKinds = "fn,environments,pkg,httptriggers,timetriggers,kuberneteswatchtriggers,messagequeuetriggers,canaryconfigs"

func TestEveryKindAsTheCLISendsIt(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "node")
	ns := sharedPlain(t).tenant(t)
	s := ns.srv
	s.kubectl(t, "create", "-n", ns.name, "-f", "testdata/cli-objects.yaml")
	ns.await("/from-the-cli", 200, "cli")
	ns.awaitTrigger("hello", "Routed")
	ns.awaitFunction("hello", "Deployed")

	table := words(s.kubectl(t, "get", "-n", ns.name, allKinds))
	contains(t, table,
		"NAME ENVIRONMENT PACKAGE EXECUTOR READY REASON AGE", "poolmgr True Deployed",
		"ghcr.io/fission/node-env-22:latest 3 0", "nodejs succeeded", "GET /from-the-cli hello True Routed",
		"0 0 1 * * * hello", "Pod hello", "kafka orders hello", "hello v1 v2 pending")

	t.Run("what is not honoured is said", func(t *testing.T) {
		ns := ns.in(t)
		ns.awaitEvent("ExecutorNotSupported", "runs no containers")
		ns.awaitEvent("Invalid", "can watch only its own namespace")
		omits(t, s.kubectl(t, "get", "events", "-n", ns.name), "FieldsIgnored")
	})

	t.Run("nothing is added to the objects", func(t *testing.T) {
		// A canary's status is no subresource, so writing it makes a new generation.
		const template = `{{range .items}}{{if eq .kind "CanaryConfig"}}1{{else}}{{.metadata.generation}}{{end}} ` +
			`{{.metadata.labels}} {{.metadata.annotations}} {{.metadata.finalizers}};{{end}}`
		equal(t, "metadata", s.kubectl(t, "get", "-n", ns.name, allKinds, "-o", "go-template="+template),
			strings.Repeat("1 <no value> <no value> <no value>;", 9))
		omits(t, s.kubectl(t, "get", "-n", ns.name, "timetrigger", "nightly", "-o", "yaml"), "method:", "subpath:")
	})
}

func TestKubectlVerbs(t *testing.T) {
	t.Parallel()
	s := sharedPlain(t)
	name := unique("verbs")
	kubectl := func(args ...string) string {
		t.Helper()
		return s.kubectl(t, append(args, "-n", name)...)
	}
	contains(t, kubectl("version"), "+tenon")
	contains(t, kubectl("api-resources"), "canaryconfigs", "configmaps", "events", "namespaces", "secrets")
	contains(t, kubectl("explain", "functions.spec.requestsPerPod"), "most calls at once")
	contains(t, kubectl("explain", "secret.stringData"), "write-only")
	kubectl("create", "namespace", name)

	watched := &buffer{}
	watch := s.shell(t.Context(), "kubectl", "get", "configmaps", "--watch", "-n", name)
	watch.Stdout = watched
	testenv.Must(t, watch.Start())
	t.Cleanup(func() { _ = watch.Wait() })
	kubectl("create", "configmap", "first", "--from-literal=a=1")
	testenv.Eventually(t, func() error { return lacks(watched.String(), "first") })
	kubectl("create", "configmap", "second", "--from-literal=a=1", "--from-literal=b=2")
	testenv.Eventually(t, func() error { return lacks(watched.String(), "second") })
	kubectl("label", "configmap", "second", "colour=red")
	equal(t, "by label", kubectl("get", "cm", "-l", "colour=red", "-o", "name"), "configmap/second\n")
	kubectl("delete", "configmap", "first", "--cascade=foreground")

	contains(t, kubectl("apply", "-f", "../../examples/python"), "secret/greeting created")
	omits(t, kubectl("apply", "-f", "../../examples/hello"), "Warning")
	equal(t, "a second apply", strings.Count(kubectl("apply", "-f", "../../examples/hello"), "unchanged"), 4)
	kubectl("apply", "--server-side", "-f", "../../examples/python", "-f", "../../examples/nodejs")
	equal(t, "stringData", kubectl("get", "secret", "greeting", "-o", "jsonpath={.data.word}{.stringData}"), "SGVsbG8=")
	contains(t, kubectl("describe", "secret", "greeting"), "word:  5 bytes")
	contains(t, words(kubectl("get", "secrets")), "NAME TYPE DATA AGE greeting Opaque 1")
	testenv.Eventually(t, func() error {
		return lacks(kubectl("describe", "function", "greet"), "NotATenant", "kubectl label namespace "+name+" fission.io/managed=true")
	})
	contains(t, kubectl("events", "--for", "function/greet"), "NotATenant")

	kubectl("delete", "namespace", name)
	kubectl("create", "namespace", name)
	equal(t, "what is left", kubectl("get", allKinds+",secrets,configmaps", "-o", "name"), "")
}

func TestBadObjectsAreRefused(t *testing.T) {
	t.Parallel()
	ns := sharedPlain(t).namespace(t, unique("bad"))
	const ref = "functionref: {type: name, name: f}"
	const function = "environment: {name: e}, package: {}, "
	for _, tt := range []struct{ kind, name, body, want string }{
		{"Function", "a", "spec: {package: {}}", "spec.environment: Required"},
		{"Function", "a.b", "spec: {" + function + "InvokeStrategy: {}}", "lower-case letters, digits and hyphens"},
		{"Function", "a", "spec: {" + function +
			"InvokeStrategy: {ExecutionStrategy: {ExecutorType: newdeploy, MinScale: 3, MaxScale: 2}}}", "no less than MinScale"},
		{"Function", "a", "spec: {" + function + "InvokeStrategy: {}, functiontimeout: 5}", `unknown field "spec.functiontimeout"`},
		{"Environment", "a", "spec: {version: 4, runtime: {image: x}}", "less than or equal to 3"},
		{"Package", "a", "spec: {environment: {}, source: {literal: " + strings.Repeat("QUFB", fissionv1.MaxLiteralSize/3+2) + "}}",
			"Too long"},
		{"HTTPTrigger", "a", `spec: {relativeurl: "/{", ` + ref + "}", "unbalanced braces"},
		{"HTTPTrigger", "a", "spec: {methods: [get], " + ref + "}", `Unsupported value: "get"`},
		{"HTTPTrigger", "a", "spec: {functionref: {type: function-weights}}", "functionweights is required"},
		{"TimeTrigger", "a", "spec: {cron: daily, " + ref + "}", "five fields"},
		{"KubernetesWatchTrigger", "a", "spec: {namespace: x, type: node, " + ref + "}", "must be pod"},
		{"MessageQueueTrigger", "a", "spec: {topic: t, mqtkind: fission, messageQueueType: redis}", "takes only"},
		{"CanaryConfig", "a", "spec: {trigger: t}", "newfunction: Required"},
		{"Secret", "a", "stringData: {../up: x}", "valid config key"},
		{"ConfigMap", "a", "data: {k: " + strings.Repeat("x", 1<<20+1) + "}", "Too long"},
		{"Namespace", "Upper", "", "RFC 1123"},
	} {
		version := "fission.io/v1"
		if !strings.HasPrefix(tt.body, "spec:") {
			version = "v1"
		}
		manifest := fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %s}\n%s\n", version, tt.kind, tt.name, tt.body)
		out, err := ns.srv.tryKubectl(t, manifest, "create", "-n", ns.name, "-f", "-")
		if err == nil || !strings.Contains(out, tt.want) {
			t.Errorf("%.200s\ngot %v %.500q, want a refusal with %q", manifest, err, out, tt.want)
		}
	}

	frozen := &corev1.Secret{ObjectMeta: ns.meta("frozen"), Immutable: new(true)}
	ns.create(frozen)
	frozen.StringData = map[string]string{"a": "b"}
	equal(t, "an immutable Secret is invalid to change", apierrors.IsInvalid(ns.srv.kube.Update(t.Context(), frozen)), true)
	out, _ := ns.srv.tryKubectl(t, "", "create", "configmap", "a", "-n", "nowhere")
	contains(t, out, `namespaces "nowhere" not found`)
	out, _ = ns.srv.tryKubectl(t, "", "delete", "namespace", "default")
	contains(t, out, "may not be deleted")
}

// The schema lets this timestamp in and Go refuses it. It must not break the list that all tenants share.
func TestAnUnreadableObjectHarmsOnlyItself(t *testing.T) {
	t.Parallel()
	s := startPlain(t)
	bad, good := s.tenant(t), s.tenant(t)
	bad.deploy(function{name: "f", code: says("bad")})
	bad.patch(&fissionv1.Package{ObjectMeta: bad.meta("f")}, `{"status":{"lastUpdateTimestamp":"2026-01-01t00:00:00z"}}`)
	bad.awaitEvent("Invalid", "cannot be read")
	s.crash(t)
	good.deploy(function{name: "g", code: says("good")})
	good.get("/g").want(t, 200, "good")
}

func TestAPIWantsTheToken(t *testing.T) {
	t.Parallel()
	ns := shared(t).tenant(t)
	config, err := ns.srv.restConfig()
	testenv.Must(t, err)
	anyone := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	defer anyone.CloseIdleConnections()
	for token, want := range map[string]int{"": 401, "wrong": 401, ns.token(): 401, ns.srv.admin.Token: 200} {
		request, err := http.NewRequestWithContext(t.Context(), "GET", config.Host+"/api/v1/secrets", nil)
		testenv.Must(t, err)
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := anyone.Do(request)
		testenv.Must(t, err)
		_ = response.Body.Close()
		equal(t, "the status with the token "+token, response.StatusCode, want)
	}
}

func TestNothingSlipsInBehindANamespacesDeletion(t *testing.T) {
	t.Parallel()
	s := shared(t)
	name := unique("race")
	for range 5 {
		ns := s.namespace(t, name)
		var left corev1.ConfigMapList
		testenv.Must(t, s.kube.List(t.Context(), &left, client.InNamespace(name)))
		equal(t, "objects of the namespace before", len(left.Items), 0)
		var writers sync.WaitGroup
		for range 4 {
			writers.Go(func() {
				for err := error(nil); err == nil; {
					err = s.kube.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: ns.meta(unique("c"))})
				}
			})
		}
		testenv.Eventually(t, func() error {
			return cmp.Or(s.kube.List(t.Context(), &left, client.InNamespace(name)), same("some were made", len(left.Items) > 0, true))
		})
		ns.destroy()
		writers.Wait()
	}
}

func TestANamespaceWaitsForFinalizers(t *testing.T) {
	t.Parallel()
	ns := shared(t).namespace(t, unique("held"))
	held := &corev1.ConfigMap{ObjectMeta: ns.meta("held")}
	free := &corev1.Secret{ObjectMeta: ns.meta("free")}
	held.Finalizers = []string{"example.com/hold"}
	ns.create(held, free)
	ns.delete(ns.object())
	testenv.Eventually(t, func() error { return same("the Secret is gone", apierrors.IsNotFound(ns.read(free)), true) })
	nsObject := ns.object()
	ns.patch(nsObject, `{"spec":{"finalizers":[]}}`)
	equal(t, "finalizers after an edit", len(nsObject.Spec.Finalizers), 1)
	equal(t, "phase", nsObject.Status.Phase, corev1.NamespaceTerminating)
	ns.patch(held, `{"metadata":{"finalizers":null}}`)
	testenv.Eventually(t, func() error { return same("it is gone", apierrors.IsNotFound(ns.read(nsObject)), true) })
}

func TestEtcdIsCompacted(t *testing.T) {
	t.Parallel()
	s := startPlain(t)
	ns := s.namespace(t, "churn")
	big := &corev1.Secret{ObjectMeta: ns.meta("big"), Data: map[string][]byte{"data": make([]byte, 750<<10)}}
	ns.create(big)
	first := big.ResourceVersion
	const writes = 150 // of 1 MB each, as stored
	// Each patch stores the whole Secret again. Compaction runs once a second, so the pace bounds what piles up
	// meanwhile.
	head := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, ObjectMeta: ns.meta("big")}
	pace := time.Tick(40 * time.Millisecond)
	for i := range writes {
		<-pace
		ns.patch(head, `{"metadata":{"labels":{"write":"%d"}}}`, i)
	}
	info, err := os.Stat(filepath.Join(s.dir, "etcd", "member", "snap", "db"))
	testenv.Must(t, err)
	if megabytes := info.Size() / 1e6; megabytes >= writes {
		t.Errorf("the database has %d MB after %d MB of writes to one object", megabytes, writes)
	}
	old := &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: first, ResourceVersionMatch: metav1.ResourceVersionMatchExact}}
	equal(t, "the first revision has expired", apierrors.IsResourceExpired(s.kube.List(t.Context(), &corev1.SecretList{}, old)), true)
	s.tenant(t) // the server's watches still work after the compaction
}

func TestTheEmbeddedAPICountsExactly(t *testing.T) {
	t.Parallel()
	s := shared(t)
	ns := s.tenantOnPlan(t, object{"quotas": object{"functions": 5, "packages": 5, "httpTriggers": 5, "timeTriggers": 5}})
	of := func(ns *testNamespace, kind int, name string) client.Object {
		return append(ns.objects(function{name: name, code: says("x")})[1:], ns.timer(name, name, "@yearly"))[kind]
	}
	apply := func(ctx context.Context, obj client.Object) error {
		kind, _ := s.kube.GroupVersionKindFor(obj)
		obj.GetObjectKind().SetGroupVersionKind(kind)
		return s.kube.Patch(ctx, obj, client.RawPatch(types.ApplyPatchType, asJSON(obj)), client.FieldOwner("test"))
	}
	for kind, plural := range []string{"packages", "functions", "httptriggers", "timetriggers"} {
		testenv.Must(t, s.kube.Create(t.Context(), of(ns, kind, "first")))
		for range 5 {
			testenv.Must(t, s.kube.Create(t.Context(), of(ns, kind, "dry"), client.DryRunAll))
			equal(t, "a second of the name exists", apierrors.IsAlreadyExists(s.kube.Create(t.Context(), of(ns, kind, "first"))), true)
		}
		var made atomic.Int64
		var creates sync.WaitGroup
		for i := range 16 {
			obj := of(ns, kind, fmt.Sprint("o", i))
			write := apply
			if i%2 == 0 {
				write = func(ctx context.Context, obj client.Object) error { return s.kube.Create(ctx, obj) }
			}
			creates.Go(func() {
				count := "count/" + plural + ".fission.io"
				usage := "used: " + count + "=5, limited: " + count + "=5"
				if err := write(t.Context(), obj); err == nil {
					made.Add(1)
				} else if !apierrors.IsForbidden(err) || lacks(err.Error(), "exceeded quota", usage) != nil {
					t.Error(err)
				}
			})
		}
		creates.Wait()
		equal(t, plural+" that were made", made.Load(), 4)
		equal(t, "a dry run is refused", apierrors.IsForbidden(s.kube.Create(t.Context(), of(ns, kind, "dry"), client.DryRunAll)), true)
		testenv.Must(t, apply(t.Context(), of(ns, kind, "first")))
		ns.delete(of(ns, kind, "first"))
		testenv.Must(t, s.kube.Create(t.Context(), of(ns, kind, "in-its-place")))
	}

	s.setPlan(t, ns.name, object{"quotas": object{"timeTriggers": 1}})
	const timer = `{"apiVersion":"fission.io/v1","kind":"TimeTrigger","metadata":{"name":"k"},
		"spec":{"cron":"@daily","functionref":{"type":"name","name":"f"}}}`
	out, err := s.tryKubectl(t, timer, "apply", "-n", ns.name, "-f", "-")
	contains(t, fmt.Sprint(out, err), "exceeded quota", "=5, limited: count/timetriggers.fission.io=1")
	ns.label(tenant.PlanLabel, "team")
	testenv.Must(t, s.kube.Create(t.Context(), of(ns, 3, "on-team")))

	inert := s.namespace(t, ns.name+"x", tenant.PlanLabel, ns.name)
	inert.create(of(inert, 3, "one"), of(inert, 3, "two"))
}
