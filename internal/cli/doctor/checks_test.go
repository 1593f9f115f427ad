package doctor

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"github.com/tenon-faas/tenon/api/crds"
	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/test/testenv"
)

func parse[T any](t *testing.T, text string) T {
	t.Helper()
	var value T
	testenv.Must(t, yaml.UnmarshalStrict([]byte(text), &value))
	return value
}

func expect(t *testing.T, got finding, want status, says string) {
	t.Helper()
	if got.Status != want || !strings.Contains(fmt.Sprint(got), says) {
		t.Errorf("found %+v, want %s and %q", got, want, says)
	}
	if (got.Fix == "") != (got.Status == passed) {
		t.Errorf("found %+v; all but a pass need a fix", got)
	}
}

func TestServerVersions(t *testing.T) {
	expect(t, judgeServer("v1.30.0-eks-036c24b", true), passed, "v1.30.0")
	expect(t, judgeServer("v1.100.1+k3s1", true), passed, "v1.100.1")
	expect(t, judgeServer("v1.29.15", true), failed, "too old")
	expect(t, judgeServer("v1.34.0", false), failed, "does not serve")
	expect(t, judgeServer("custom", true), unknown, "custom")
}

func TestInstallIsFound(t *testing.T) {
	const inFaas = `{metadata: {name: tenon-router, namespace: faas, annotations: {meta.helm.sh/release-name: main}}}`
	const inOld = `{metadata: {name: tenon-storage, namespace: old}}`
	for _, tt := range []struct{ name, deployments, flag, want string }{
		{"none", `{metadata: {name: other, namespace: faas}}`, "", "false tenon/tenon"},
		{"none, with a flag", "", "faas", "false faas/tenon"},
		{"anywhere", inFaas, "", "true faas/main"},
		{"not where the flag says", inFaas, "tenon", "pass -n faas"},
		{"twice", inFaas + "," + inOld, "", "pick one with -n"},
		{"twice, with a flag", inFaas + "," + inOld, "old", "true old/tenon"},
	} {
		found, err := pickInstall(parse[[]appsv1.Deployment](t, "["+tt.deployments+"]"), tt.flag)
		if got := fmt.Sprintf("%t %s/%s %v", found.exists(), found.namespace, found.release, err); !strings.Contains(got, tt.want) {
			t.Errorf("%s: got %q, want %q", tt.name, got, tt.want)
		}
	}
}

func TestVolumesWithoutADefaultClass(t *testing.T) {
	volume := func(size, more string) string {
		return `{spec: {capacity: {storage: ` + size + `}, accessModes: [ReadWriteOnce], ` + more + `}, status: {phase: Available}}`
	}
	d := doctor{install: install{namespace: "tenon"}}
	judge := func(classes, volumes string) finding {
		return d.judgeVolumes(parse[[]storagev1.StorageClass](t, "["+classes+"]"), parse[[]corev1.PersistentVolume](t, "["+volumes+"]"))
	}
	expect(t, judge("", ""), failed, "no StorageClass")
	expect(t, judge("{metadata: {name: fast}}", ""), warning, "storageClass=fast")
	expect(t, judge("", volume("1Gi", "")), warning, "size=1Gi")
	expect(t, judge("", volume("8Gi", "storageClassName: manual")), warning, "storageClass=manual")
	expect(t, judge("", volume("1Gi", "")+","+volume("8Gi", "")), passed, "8Gi")
	expect(t, judge("", volume("8Gi", "claimRef: {namespace: shop, name: db}")), failed, "no free")
	expect(t, judge("", volume("8Gi", "claimRef: {namespace: tenon, name: tenon-storage}")), passed, "free")
}

func TestCRDsAreComparedByMeaning(t *testing.T) {
	all, err := crds.All()
	testenv.Must(t, err)
	want, d := all[0], doctor{install: install{namespace: "tenon"}}
	survey := func(got *definition) (s crdSurvey) {
		s.add(got, want, d.install)
		return s
	}
	got := want.DeepCopy()
	got.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.NoneConverter} // a server's default
	expect(t, d.judgeEarlierCRDs(survey(got)), warning, "will not adopt")
	expect(t, d.judgeInstalledCRDs(survey(got))[0], failed, "not established")

	got.Labels, got.Annotations = map[string]string{nameLabel: chartName}, map[string]string{releaseNamespaceAnnotation: "tenon"}
	got.Status.Conditions = []apiextensionsv1.CustomResourceDefinitionCondition{{Type: "Established", Status: "True"}}
	expect(t, d.judgeEarlierCRDs(survey(got)), passed, "No CRD")
	expect(t, d.judgeInstalledCRDs(survey(got))[0], passed, "same")

	delete(got.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties, "status")
	expect(t, d.judgeEarlierCRDs(survey(got)), warning, "earlier install")
	expect(t, d.judgeInstalledCRDs(survey(got))[0], failed, "differ")
	got.Labels = nil
	expect(t, d.judgeEarlierCRDs(survey(got)), failed, "--take-ownership")
}

func TestFissionIsKnownByImageOrCommand(t *testing.T) {
	for spec, want := range map[string]bool{
		`template: {spec: {containers: [{image: "registry.test/fission/fission-bundle:v1.22.0"}]}}`: true,
		`template: {spec: {containers: [{image: mirror, command: [/fission-bundle]}]}}`:             true,
		`replicas: 0, template: {spec: {containers: [{image: fission-bundle}]}}`:                    false,
		`template: {spec: {containers: [{image: registry.test/fission/node-env}]}}`:                 false,
	} {
		if got := runsFission(parse[*appsv1.Deployment](t, "spec: {"+spec+"}")); got != want {
			t.Errorf("runsFission(%s) = %t, want %t", spec, got, want)
		}
	}
}

func TestWhyAPodDoesNotRun(t *testing.T) {
	for state, want := range map[string]string{
		`phase: Running, containerStatuses: [{state: {running: {}}, lastState: {terminated: {exitCode: 1}}}]`: "",

		`phase: Pending`: "it is Pending",
		`conditions: [{type: PodScheduled, status: "False", message: no node}]`:               "it cannot be scheduled: no node",
		`containerStatuses: [{state: {waiting: {reason: ErrImagePull, message: not found}}}]`: "ErrImagePull: not found",

		`containerStatuses: [{state: {waiting: {}},
			lastState: {terminated: {exitCode: 137, reason: OOM}}}]`: "it exited with code 137 (OOM)",
	} {
		if got := whyNotRunning(parse[*corev1.Pod](t, "status: {"+state+"}")); got != want {
			t.Errorf("whyNotRunning(%s) = %q, want %q", state, got, want)
		}
	}
}

func TestRulesAreReadAsRBACDoes(t *testing.T) {
	p := rbac.Permission{Verb: "patch", Group: "fission.io", Resource: "functions/status"}
	for rule, want := range map[string]bool{
		`verbs: [patch], apiGroups: [fission.io], resources: [functions/status]`:                     true,
		`verbs: ["*"], apiGroups: ["*"], resources: ["*"]`:                                           true,
		`verbs: [patch], apiGroups: [fission.io], resources: ["*/status"]`:                           true,
		`verbs: [patch], apiGroups: [fission.io], resources: [functions]`:                            false,
		`verbs: [update], apiGroups: [fission.io], resources: [functions/status]`:                    false,
		`verbs: [patch], apiGroups: [""], resources: [functions/status]`:                             false,
		`verbs: [patch], apiGroups: [fission.io], resources: [functions/status], resourceNames: [a]`: false,
	} {
		if got := covers(parse[[]rbacv1.PolicyRule](t, "[{"+rule+"}]"), p); got != want {
			t.Errorf("%s covers %s: %t, want %t", rule, p, got, want)
		}
	}
}

func TestAFixGrantsOnlyWhatIsMissing(t *testing.T) {
	all := rbac.TenantGrant().Permissions("")
	var lacking []rbac.Permission
	for i := 1; i < len(all); i += 2 {
		lacking = append(lacking, all[i])
	}
	for _, p := range all {
		if got, want := covers(rulesFor(lacking), p), slices.Contains(lacking, p); got != want {
			t.Errorf("the fix grants %s: %t, want %t", p, got, want)
		}
	}
}

func TestAnInstallerMustHoldOrEscalateAndBind(t *testing.T) {
	for _, tt := range []struct {
		denied []string
		want   string
	}{
		{[]string{"escalate", "bind"}, ""},
		{[]string{"watch"}, ""},
		{
			[]string{"watch", "bind"},
			"tenon:router: you may not bind it, and lack 1 of its permissions, such as watch pods in all namespaces",
		},
	} {
		user := func(_ context.Context, p rbac.Permission) (bool, error) {
			return !slices.Contains(tt.denied, p.Verb), nil
		}
		grant := rbac.Grant{Name: "tenon:router", Rules: []rbac.Rule{{Verbs: []string{"list", "watch"}, Resources: []string{"pods"}}}}
		if got, err := whyUngrantable(t.Context(), user, grant, "tenon"); err != nil || got != tt.want {
			t.Errorf("without %v: %q, %v; want %q", tt.denied, got, err, tt.want)
		}
	}
}

func TestAdmissionGaps(t *testing.T) {
	got := admissionGaps(parse[[]admissionv1.ValidatingAdmissionPolicy](t, `
- metadata: {name: tenon-role-bindings}
- metadata: {name: tenon-namespace-status}
- {metadata: {name: tenon-service-accounts}, spec: {failurePolicy: Ignore}}`), parse[[]admissionv1.ValidatingAdmissionPolicyBinding](t, `
- spec: {policyName: tenon-role-bindings, validationActions: [Deny]}
- spec: {policyName: tenon-namespace-status, validationActions: [Warn]}
- spec: {policyName: tenon-service-accounts, validationActions: [Deny]}`))
	want := []string{
		"tenon-namespace-status has no binding that denies",
		"tenon-service-accounts admits a request when it fails",
		"tenon-network-policies does not exist",
	}
	if len(got) < len(want) || !slices.Equal(got[:len(want)], want) {
		t.Errorf("gaps = %q, want them to start with %q", got, want)
	}
}

func TestEveryPolicyOfTheChartIsChecked(t *testing.T) {
	paths, err := filepath.Glob("../../../charts/tenon/templates/admission-*.yaml")
	testenv.Must(t, err)
	var inChart []string
	for _, path := range paths {
		template, err := os.ReadFile(path)
		testenv.Must(t, err)
		for _, match := range regexp.MustCompile(`"name" "(.+?)"`).FindAllSubmatch(template, -1) {
			inChart = append(inChart, string(match[1]))
		}
	}
	slices.Sort(inChart)
	if !slices.Equal(inChart, slices.Sorted(slices.Values(admissionPolicies()))) {
		t.Errorf("the chart has %q, and doctor checks %q", inChart, admissionPolicies())
	}
}

func TestPoliciesThatWidenAPlanAreNamed(t *testing.T) {
	namespaces := parse[[]corev1.Namespace](t, `
- metadata: {name: team}
- {metadata: {name: acme}, status: {conditions: [{type: tenon.dev/Confined, status: "True", reason: Network}]}}`)
	policies := parse[[]networkingv1.NetworkPolicy](t, `
- {metadata: {namespace: team, name: out}, spec: {egress: [{}]}}
- {metadata: {namespace: acme, name: tenon-egress}, spec: {egress: [{}]}}
- {metadata: {namespace: acme, name: in}, spec: {ingress: [{}]}}
- {metadata: {namespace: acme, name: out}, spec: {egress: [{}]}}`)
	var d doctor
	expect(t, d.judgeEgress(namespaces, policies[:3]), passed, "No other")
	expect(t, d.judgeEgress(namespaces, policies), warning, "acme/out")
}

func TestFailedTenantsAreNamed(t *testing.T) {
	namespaces := parse[[]corev1.Namespace](t, `
- metadata: {name: plain}
- {metadata: {name: acme}, status: {conditions: [{type: tenon.dev/Ready, reason: Active}]}}
- {metadata: {name: globex}, status: {conditions: [{type: tenon.dev/Ready, reason: Failed, message: no such plan}]}}`)
	var d doctor
	expect(t, d.judgeTenants(namespaces[:2]), passed, "1 tenant active")
	expect(t, d.judgeTenants(namespaces), failed, "globex: no such plan")
}

func TestStorageThatMountsNoClaimNeedsNone(t *testing.T) {
	d := doctor{install: install{deployments: map[rbac.Role]*appsv1.Deployment{rbac.Storage: {}}}}
	findings, err := d.checkClaim(t.Context())
	testenv.Must(t, err)
	expect(t, findings[0], passed, "needs none")
}
