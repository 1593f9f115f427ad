package charts

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/base/podnames"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/test/testenv"
)

const withWorkers = `workers: {enabled: true}`

func TestWithoutWorkersNothingOfThemIsRendered(t *testing.T) {
	for _, values := range []string{"", `workers: null`} { // the second as with the values of an earlier release
		for key, document := range render(t, values) {
			if strings.Contains(key, "worker") || strings.Contains(document, "--worker") {
				t.Errorf("with %q the chart renders, in %s:\n%s", values, key, document)
			}
		}
	}
}

func TestWorkersHaveANamespaceThatTheControllerCannotRunCodeIn(t *testing.T) {
	all := render(t, withWorkers)
	name := rbac.WorkerNamespace("fission")
	level := get[corev1.Namespace](t, all, "Namespace/"+name).Labels["pod-security.kubernetes.io/enforce"]
	testenv.Equal(t, "the Pod Security level", level, "privileged")
	testenv.Equal(t, "the Role's namespace", get[rbacv1.Role](t, all, "Role/tenon:workers").Namespace, name)
	if !strings.Contains(all["ValidatingAdmissionPolicy/tenon-role-bindings"], "'"+name+"']") {
		t.Error("the controller may bind itself there")
	}
	if secret := get[corev1.Secret](t, all, "Secret/"+podnames.WorkerSecret); secret.Namespace != name || secret.Data != nil {
		t.Errorf("an upgrade would overwrite what the controller writes in %+v", secret)
	}

	long := strings.Repeat("n", 63)
	out, err := template(t, withWorkers, "--namespace="+long, "--show-only=templates/workers.yaml")
	testenv.Must(t, err)
	if want := fmt.Sprintf("name: %q", rbac.WorkerNamespace(long)); !strings.Contains(out, want) {
		t.Errorf("the roles expect %s, in:\n%s", want, out)
	}
}

func TestEachLanguageHasADeploymentThatHandsOver(t *testing.T) {
	all := render(t, withWorkers)
	for _, language := range runtimes.Languages() {
		name := podnames.WorkerPrefix + string(language)
		deployment := get[appsv1.Deployment](t, all, "Deployment/"+name)
		labels := deployment.Spec.Template.Labels
		spec := deployment.Spec.Template.Spec
		budget := get[policyv1.PodDisruptionBudget](t, all, "PodDisruptionBudget/"+name).Spec
		image := fmt.Sprintf("--%s-image=%s", language, spec.Containers[0].Image)
		for rule, holds := range map[string]bool{
			"leaves its replicas to the controller": deployment.Spec.Replicas == nil,
			"is found by the controller":            deployment.Labels[podnames.WorkerLabel] == string(language),
			"labels its pods":                       labels[podnames.WorkerLabel] == string(language),
			"starts a new pod first":                deployment.Spec.Strategy.RollingUpdate.MaxUnavailable.IntValue() == 0,
			"runs the image of the language's pods": slices.Contains(pod(t, all, "controller").Spec.Containers[0].Args, image),
			"has no API token":                      !*spec.AutomountServiceAccountToken,
			"shares no host namespace":              !spec.HostNetwork && !spec.HostPID && !spec.HostIPC,
			"installs with no privilege":            !*spec.InitContainers[0].SecurityContext.AllowPrivilegeEscalation,
			"lets a node be drained":                selects(t, budget.Selector, labels) && budget.MaxUnavailable.IntValue() == 1,
		} {
			if !holds {
				t.Errorf("not true of %s: it %s", name, rule)
			}
		}
	}
}

func TestWorkersValuesReachThePods(t *testing.T) {
	all := render(t, `
workers:
  {enabled: true, languages: [go, php], min: 0, max: 3, maxInstances: 50, shutdownGraceSeconds: 900, priorityClassName: high,
  resources: {limits: {memory: 1.5Gi}}, nodeSelector: {pool: workers}, tolerations: [{key: workers, operator: Exists}]}`)
	for role, flags := range map[string][]string{
		"controller": {"--workers=true", "--workers-min=0", "--workers-max=3", "--worker-memory=1.5Gi", "--workers-languages=go,php"},
		"router":     {"--workers=true"},
		"console":    {"--workers=true"},
		"worker-go":  {"--language=go", "--max-instances=50", "--memory=1.5Gi", "--shutdown-grace=900s"},
	} {
		for _, flag := range flags {
			if args := pod(t, all, role).Spec.Containers[0].Args; !slices.Contains(args, flag) {
				t.Errorf("%s lacks %s: %q", role, flag, args)
			}
		}
	}
	spec := pod(t, all, "worker-php").Spec
	if *spec.TerminationGracePeriodSeconds <= 900 || spec.NodeSelector["pool"] != "workers" || len(spec.Tolerations) != 1 ||
		spec.PriorityClassName != "high" {
		t.Errorf("a worker's pod is %+v", spec)
	}
	if _, ok := all["Deployment/tenon-worker-python"]; ok {
		t.Error("Python has workers")
	}
}

func TestOnlyRoutersAndControllersReachWorkers(t *testing.T) {
	all := render(t, withWorkers)
	policy := get[networkingv1.NetworkPolicy](t, all, "NetworkPolicy/tenon-workers").Spec
	if !selects(t, &policy.PodSelector, nil) || len(policy.Ingress) != 1 || len(policy.Ingress[0].Ports) != 1 {
		t.Fatalf("the policy is %+v", policy)
	}
	if len(policy.PolicyTypes) != 2 || len(policy.Egress) > 0 {
		t.Errorf("workers have a way out that no plan has opened: %+v", policy)
	}
	testenv.Equal(t, "the port", policy.Ingress[0].Ports[0].Port.IntValue(), podnames.AgentPort)
	var admitted []string
	for _, namespace := range []string{"fission", "acme"} {
		for _, role := range append(roles(), "worker-go") {
			if slices.ContainsFunc(policy.Ingress[0].From, func(peer networkingv1.NetworkPolicyPeer) bool {
				return selects(t, peer.NamespaceSelector, map[string]string{corev1.LabelMetadataName: namespace}) &&
					selects(t, peer.PodSelector, pod(t, all, role).Labels)
			}) {
				admitted = append(admitted, namespace+"/"+role)
			}
		}
	}
	testenv.Equal(t, "who is let in", admitted, []string{"fission/controller", "fission/router"})
}

// fakeCluster returns a kubeconfig for an API server that has the given version, nodes and Deployments, and nothing else.
func fakeCluster(t *testing.T, version, nodes, deployments string) string {
	t.Helper()
	const appsGroup = `{name: apps, versions: [{groupVersion: apps/v1, version: v1}]}`
	answers := map[string]string{
		"/version":      `{major: "1", gitVersion: ` + version + `}`,
		"/api":          `{kind: APIVersions, versions: [v1]}`,
		"/apis":         `{kind: APIGroupList, groups: [` + appsGroup + `]}`,
		"/api/v1":       `{groupVersion: v1, resources: [{name: nodes, kind: Node}]}`,
		"/apis/apps/v1": `{groupVersion: apps/v1, resources: [{name: deployments, kind: Deployment, namespaced: true}]}`,
		"/api/v1/nodes": `{apiVersion: v1, kind: NodeList, items: [` + nodes + `]}`,

		"/apis/apps/v1/namespaces/fission-workers/deployments": `{apiVersion: apps/v1, kind: DeploymentList, items: [` + deployments + `]}`,
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var answer map[string]any
		if err := yaml.Unmarshal([]byte(answers[r.URL.Path]), &answer); err != nil || answer == nil {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(answer)
	}))
	t.Cleanup(server.Close)
	path := filepath.Join(t.TempDir(), "kubeconfig")
	const kubeconfig = `{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}`
	testenv.Must(t, os.WriteFile(path, fmt.Appendf(nil, kubeconfig, server.URL), 0o600))
	return path
}

func TestAutoPicksUserNamespacesWhereEveryNodeHasThem(t *testing.T) {
	const modern = `{metadata: {labels: {kubernetes.io/os: linux, pool: new}}, status: {
		nodeInfo: {kernelVersion: 6.12.40-63.amzn2023, kubeletVersion: v1.33.4-eks-99d6cc0},
		runtimeHandlers: [{name: runsc}, {name: "", features: {userNamespaces: true}}]}}`
	const bare = `{metadata: {labels: {kubernetes.io/os: linux}}}`
	const windows = `{metadata: {labels: {kubernetes.io/os: windows}}}`
	for _, tt := range []struct {
		name, version, nodes, deployments, selector string
		want                                        bool
	}{
		{name: "all have them", nodes: modern + "," + windows, want: true},
		{name: "one has none", nodes: modern + "," + bare},
		{name: "that one is not selected", nodes: modern + "," + bare, selector: "pool: new", want: true},
		{name: "no node"},
		{name: "an old kernel", nodes: strings.Replace(modern, "6.12.40", "6.1.100", 1)},
		{name: "an old kubelet", nodes: strings.Replace(modern, "v1.33", "v1.32", 1)},
		{name: "only another runtime", nodes: strings.Replace(modern, `name: ""`, "name: crun", 1)},
		{name: "an old API server", nodes: modern, version: "1.32.0"},
		{name: "they had them before", nodes: bare, deployments: `{spec: {template: {spec: {hostUsers: false}}}}`, want: true},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			version := cmp.Or(tt.version, "1.34.0")
			got := autoPrivilege(t, fakeCluster(t, version, tt.nodes, tt.deployments), tt.selector)
			testenv.Equal(t, "the privilege", got, map[bool]string{true: "userNamespace", false: "privileged"}[tt.want])
		})
	}
}

// autoPrivilege renders the chart's choice alone, since Helm would ask the cluster about each kind of the whole chart.
func autoPrivilege(t *testing.T, kubeconfig, nodeSelector string) string {
	t.Helper()
	helpers, err := os.ReadFile("tenon/templates/_workers.tpl")
	testenv.Must(t, err)
	chart := t.TempDir()
	testenv.Must(t, os.CopyFS(chart, fstest.MapFS{
		"Chart.yaml":             {Data: []byte(`{apiVersion: v2, name: choice, version: 1.0.0}`)},
		"values.yaml":            {Data: []byte(`workers: {privilege: auto, nodeSelector: {` + nodeSelector + `}}`)},
		"templates/_workers.tpl": {Data: helpers},
		"templates/choice.yaml":  {Data: []byte(`# {{ include "tenon.workerPrivilege" . }}`)},
	}))
	helm := exec.CommandContext(t.Context(), testenv.Program(t, "helm"), "template", "tenon", chart, "--namespace=fission",
		"--dry-run=server", "--kubeconfig="+kubeconfig)
	helm.Env = append(os.Environ(), "KUBECACHEDIR="+t.TempDir())
	out, err := helm.CombinedOutput()
	if err != nil {
		t.Fatalf("helm: %v: %s", err, out)
	}
	words := strings.Fields(string(out))
	return words[len(words)-1]
}

func TestWithNoClusterToAskOnlyAnExplicitValueGivesUserNamespaces(t *testing.T) {
	for privilege, want := range map[string]bool{"auto": false, "privileged": false, "userNamespace": true} {
		out, err := template(t, "workers: {enabled: true, privilege: "+privilege+"}", "--kube-version=1.34.0")
		testenv.Must(t, err)
		testenv.Equal(t, privilege, strings.Contains(out, "hostUsers: false"), want)
	}
}
