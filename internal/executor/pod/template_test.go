package pod

import (
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/pki"
	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/executor/podmeta"
	"github.com/tenon-faas/tenon/internal/instance/agent/link"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/internal/store/codecache"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestMain(m *testing.M) {
	testenv.SeedProperties()
	m.Run()
}

func newBackend() *Backend {
	return &Backend{keys: keys("key"), Options: Options{Identity: &pki.Identity{}, Config: Config{
		AgentImage: "tenon", ForFissionImages: true, CPU: resource.MustParse("10m"), Disk: 1 << 20,
		Images: map[runtimes.Language]string{runtimes.Python: "python:3", runtimes.NodeJS: "mirror.example/js:22", runtimes.Go: "golang:1"},
		Memory: executor.Memory{Default: 128 << 20, Max: 1 << 30},
	}}}
}

// raw takes YAML.
func raw(t testing.TB, text string) *runtime.RawExtension {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	testenv.Must(t, err)
	return &runtime.RawExtension{Raw: data}
}

func environment(image string, container, podSpec *runtime.RawExtension) *fissionv1.Environment {
	env := &fissionv1.Environment{ObjectMeta: metav1.ObjectMeta{Namespace: "acme", Name: "own", UID: "env-uid"}}
	env.Spec.Version, env.Spec.Runtime.Image, env.Spec.Runtime.Container, env.Spec.Runtime.PodSpec = 3, image, container, podSpec
	return env
}

func function(t testing.TB, executorType string, podSpec *runtime.RawExtension) *fissionv1.Function {
	t.Helper()
	fn := &fissionv1.Function{ObjectMeta: metav1.ObjectMeta{Namespace: "acme", Name: "own", UID: "fn-uid"}}
	testenv.Must(t,
		json.Unmarshal(fmt.Appendf(nil, `{"InvokeStrategy":{"ExecutionStrategy":{"ExecutorType":%q}}}`, executorType), &fn.Spec))
	fn.Spec.PodSpec = podSpec
	return fn
}

// podOf goes the way of a start, through the template's JSON.
func (b *Backend) podOf(env *fissionv1.Environment, fn *fissionv1.Function) (*corev1.Pod, *shape, error) {
	template, problem := b.Template(env, fn, plan.Instances{})
	if problem != nil {
		return nil, nil, problem
	}
	var s shape
	if err := json.Unmarshal([]byte(template.More), &s); err != nil {
		panic(err)
	}
	return b.manifest(types.NamespacedName{Namespace: "acme", Name: "own-1"}, &s), &s, nil
}

func runtimeOf(pod *corev1.Pod) corev1.Container {
	return pod.Spec.Containers[len(pod.Spec.Containers)-1]
}

// powers returns each way in which a pod is not confined. It shares nothing with the allow-list.
func powers(pod *corev1.Pod) error {
	var errs []error
	has := func(found bool, what string) {
		if found {
			errs = append(errs, errors.New("the pod has "+what))
		}
	}
	isNot := func(b *bool, want bool) bool { return b == nil || *b != want }
	s, all := pod.Spec, slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
	has(s.HostNetwork || s.HostPID || s.HostIPC || s.ShareProcessNamespace != nil, "a shared namespace")
	has(s.ServiceAccountName != "fission-fetcher" || s.DeprecatedServiceAccount != "" || isNot(s.AutomountServiceAccountToken, false),
		"an identity")
	has(s.NodeName != "" || s.PriorityClassName != "" || s.Priority != nil || s.SchedulerName != "" || s.RuntimeClassName != nil,
		"its own say in scheduling")
	has(s.HostAliases != nil || s.DNSConfig != nil || s.Resources != nil || s.ResourceClaims != nil, "a field that nobody allowed")
	has(len(all) != 2 || s.EphemeralContainers != nil || all[0].Image != "tenon" || all[0].Name == all[1].Name, "other containers")
	has(s.SecurityContext.SeccompProfile.Type != corev1.SeccompProfileTypeRuntimeDefault || s.SecurityContext.SELinuxOptions != nil ||
		s.SecurityContext.AppArmorProfile != nil, "its own profile")
	has(*s.TerminationGracePeriodSeconds <= 0 || *s.TerminationGracePeriodSeconds > 3600, "an unbounded grace")
	for _, sysctl := range s.SecurityContext.Sysctls {
		has(sysctl.Name != "net.ipv4.ip_unprivileged_port_start", "a sysctl")
	}
	for _, toleration := range s.Tolerations {
		for _, key := range []string{"node-role.kubernetes.io/control-plane", "CriticalAddonsOnly", ""} {
			has(toleration.Key == key, "a toleration of the system's nodes")
		}
	}
	for _, v := range s.Volumes {
		v.Secret, v.ConfigMap, v.EmptyDir, v.PersistentVolumeClaim = nil, nil, nil, nil
		has(v.VolumeSource != corev1.VolumeSource{}, "the volume "+v.Name)
	}
	for _, c := range all {
		own, memory := c.SecurityContext, c.Resources.Limits.Memory().Value()
		has(own.Privileged != nil || isNot(own.AllowPrivilegeEscalation, false) || own.ProcMount != nil || own.Capabilities.Add != nil,
			"privilege")
		has(own.SeccompProfile != nil || own.SELinuxOptions != nil || own.AppArmorProfile != nil || own.WindowsOptions != nil,
			"a container's own profile")
		has(!slices.Contains(own.Capabilities.Drop, "ALL") && (*own.RunAsUser != 0 || !slices.Contains(own.Capabilities.Drop, "NET_RAW")),
			"capabilities")
		has(memory <= 0 || memory > 1<<30 || c.Resources.Requests.Memory().Value() > memory, "unbounded memory")
		has(c.VolumeDevices != nil, "a device")
		if l := c.Lifecycle; l != nil {
			has(l.PostStart != nil || l.PreStop.HTTPGet == nil || l.PreStop.HTTPGet.Host != "" ||
				l.PreStop.HTTPGet.Port.IntVal != link.HookPort, "a hook")
		}
		for _, port := range c.Ports {
			has(port.HostPort != 0 || port.HostIP != "", "a host port")
		}
		for _, mount := range c.VolumeMounts {
			has(mount.MountPropagation != nil, "a mount that propagates")
			has(c.Name == agentContainer && !strings.HasPrefix(mount.Name, "tenon-"), "a tenant's volume in its agent")
		}
		for _, p := range []*corev1.Probe{c.LivenessProbe, c.ReadinessProbe, c.StartupProbe} {
			has(p != nil && ((p.HTTPGet != nil && p.HTTPGet.Host != "") || (p.TCPSocket != nil && p.TCPSocket.Host != "")),
				"a probe of another host")
		}
	}
	has(len(all[0].Env) != 2 || all[0].EnvFrom != nil || all[0].Args != nil, "a tenant's settings in its agent")
	return errors.Join(errs...)
}

func TestTheStubsOfFissionsCLIAreAccepted(t *testing.T) {
	data, err := os.ReadFile("../../../test/e2e/testdata/cli-objects.yaml")
	testenv.Must(t, err)
	var list struct{ Items []json.RawMessage }
	testenv.Must(t, yaml.Unmarshal(data, &list))
	var env fissionv1.Environment
	var pooled, container fissionv1.Function
	testenv.Must(t,
		errors.Join(json.Unmarshal(list.Items[0], &env), json.Unmarshal(list.Items[2], &pooled), json.Unmarshal(list.Items[3], &container)))
	for _, tt := range []struct {
		env  *fissionv1.Environment
		fn   *fissionv1.Function
		want string
	}{
		{&env, nil, "nodejs mirror.example/js:22 []"}, {&env, &pooled, "nodejs mirror.example/js:22 []"},
		{nil, &container, "image nginx []"},
	} {
		pod, _, err := newBackend().podOf(tt.env, tt.fn)
		testenv.Must(t, err)
		testenv.Must(t, powers(pod))
		if got := fmt.Sprintf("%s %s %v", runtimeOf(pod).Name, runtimeOf(pod).Image, pod.Spec.ImagePullSecrets); got != tt.want {
			t.Errorf("the container and pull secrets are %s, want %s", got, tt.want)
		}
	}
}

func TestThePodSpecIsMergedOverTheContainer(t *testing.T) {
	env := environment("first", raw(t, `
image: second
workingDir: /kept
args: [a]
env: [{name: A, value: a}]
resources: {limits: {memory: 200Mi}}`), raw(t, `
nodeSelector: {disk: ssd}
imagePullSecrets: [{name: podspec}]
containers:
  - {name: own, image: third, workingDir: "", args: [b], env: [{name: B, value: b}],
     resources: {limits: {memory: "0"}, requests: {cpu: 2}}}`))
	env.Spec.Resources, env.Spec.ImagePullSecret = raw(t, `limits: {memory: 100Mi, cpu: 500m}`), "env"
	b := newBackend()
	b.PullSecrets, b.RuntimeClass = []string{"operator"}, "gvisor"
	for executorType, memory := range map[string]string{"poolmgr": "200Mi", "newdeploy": "300Mi"} {
		fn := function(t, executorType, raw(t, `hostNetwork: true`)) // only a container function's podspec counts
		fn.Spec.Resources = raw(t, `limits: {memory: 300Mi}`)
		pod, _, err := b.podOf(env, fn)
		testenv.Must(t, err)
		c, s := runtimeOf(pod), pod.Spec
		got := fmt.Sprintln(c.Image, c.WorkingDir, c.Args, c.Env[0].Name, c.Env[1].Name, c.Resources.Limits.Memory(),
			c.Resources.Limits.Cpu(), c.Resources.Requests.Cpu(),
			s.NodeSelector, s.ImagePullSecrets, *s.RuntimeClassName, s.HostNetwork)
		if want := "third /kept [a b] A B " + memory + " 500m 500m map[disk:ssd] [{podspec} {env} {operator}] gvisor false\n"; got != want {
			t.Errorf("under %s:\n got %swant %s", executorType, got, want)
		}
	}
}

func TestOnlyAStockImageWithNothingOfTheTenantsStartsUngated(t *testing.T) {
	for _, tt := range []struct {
		image, container string
		// want is the language, the image that runs, and whether it is gated.
		want string
	}{
		{"ghcr.io/fission/python-env", "", "python python:3 false"},
		{"tenon.dev/runtime/python", "", "python python:3 false"},
		{"mirror.example/js:22", "", "nodejs mirror.example/js:22 false"},
		{"fission/go-env-1.23", "", "go tenon false"},
		{
			"python:3",
			"{env: [{name: A, value: secret}], envFrom: [{secretRef: {name: secret}}], startupProbe: {exec: {command: [secret]}}}",
			"python python:3 false",
		},
		{"python:3", "env: [{name: NODE_OPTIONS, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]", "python python:3 true"},
		{"python:3", "volumeMounts: [{name: data, mountPath: /usr/local/bin}]", "python python:3 true"},
		{"python:3.9", "", "python python:3.9 true"},
		{"tenant.example/library/python:3", "", "python tenant.example/library/python:3 true"},
		{"python:3", "image: tenant/own", " tenant/own true"},
		{"ghcr.io/fission/jvm-env", "", " ghcr.io/fission/jvm-env true"},
	} {
		pod, s, err := newBackend().podOf(environment(tt.image, raw(t, tt.container), raw(t, "volumes: [{name: data, emptyDir: {}}]")), nil)
		testenv.Must(t, err)
		testenv.Must(t, powers(pod))
		gated := len(pod.Spec.InitContainers) == 1 && pod.Spec.InitContainers[0].StartupProbe != nil
		if got := fmt.Sprintf("%s %s %v", s.Language, runtimeOf(pod).Image, gated); got != tt.want {
			t.Errorf("%s with %q gives %q, want %q", tt.image, tt.container, got, tt.want)
		}
		if c := runtimeOf(pod); c.EnvFrom != nil || c.StartupProbe != nil || slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool {
			return v.Value == "secret"
		}) {
			t.Errorf("a pod that waits in a pool has %+v", c)
		}
	}

	b := newBackend()
	b.ForFissionImages = false
	pod, s, err := b.podOf(environment("fission/python-env", nil, nil), nil)
	testenv.Must(t, err)
	if want := (link.Runtime{Port: 8888, Version: 3}); s.Runtime != want || !s.Gated || runtimeOf(pod).Image != "fission/python-env" {
		t.Errorf("with Fission's own image it is %+v", s)
	}
}

func TestTheCodeHasTheNameThatFissionsRuntimesExpect(t *testing.T) {
	payload := executor.Payload{Function: function(t, "poolmgr", nil), Code: &codecache.Entry{}}
	for want, change := range map[string]func(*fissionv1.Environment){
		"user":          func(env *fissionv1.Environment) { env.Spec.Version = 1 },
		"deployarchive": func(env *fissionv1.Environment) { env.Spec.Version = 2 },
		"fn-uid":        func(env *fissionv1.Environment) { env.Spec.AllowedFunctionsPerContainer = "infinite" },
	} {
		env := environment("own/env", nil, nil)
		change(env)
		_, s, err := newBackend().podOf(env, nil)
		testenv.Must(t, err)
		if got := codeOf(payload, s.traits).Name; got != want {
			t.Errorf("the code is called %q, want %q", got, want)
		}
	}
}

func TestAnUpgradeOfTheAgentChangesNoTemplate(t *testing.T) {
	old, next, env := newBackend(), newBackend(), environment("fission/go-env", nil, nil)
	next.AgentImage = "tenon:next"
	before, _ := old.Template(env, nil, plan.Instances{})
	if after, problem := next.Template(env, nil, plan.Instances{}); problem != nil || after.Digest() != before.Digest() {
		t.Errorf("it goes from %+v to %+v, %v", before, after, problem)
	}
}

func TestATenantSetsNoLabelOrAnnotationOfTheSystems(t *testing.T) {
	labels := map[string]string{"team": "own"}
	for _, name := range []string{
		kube.InstanceLabel, kube.ManagedByLabel, podmeta.RevisionLabel, "svc", "application", "managed", "executorType",
		"sidecar.istio.io/inject",
		"functionName", "functionNamespace", "functionUid", "environmentName", "environmentNamespace", "environmentUid",
	} {
		labels[name] = "forged"
	}
	annotations := map[string]string{
		"note": "own", "prometheus.io/scrape": "own", sealAnnotation: "forged",
		"k8s.v1.cni.cncf.io/networks": "forged", "container.apparmor.security.beta.kubernetes.io/own": "forged",
	}
	env, fn := environment("python:3", nil,
		nil), function(t, "container", raw(t, "containers: [{image: own, ports: [{containerPort: 80}]}]"))
	env.Labels, env.Annotations, fn.Labels, fn.Annotations = labels, annotations, labels, annotations
	for _, env := range []*fissionv1.Environment{env, nil} {
		b := newBackend()
		pod, _, err := b.podOf(env, fn)
		testenv.Must(t, err)
		if strings.Contains(fmt.Sprint(pod.Labels, pod.Annotations), "forged") || pod.Labels[kube.InstanceLabel] != "true" ||
			!b.keys.sealed(pod) ||
			pod.Labels["team"]+pod.Annotations["note"]+pod.Annotations["prometheus.io/scrape"] != "ownownown" {
			t.Errorf("the pod has the labels %v and the annotations %v", pod.Labels, pod.Annotations)
		}
	}
}

func TestWhatIsDerivedForOnePodCountsForNoOther(t *testing.T) {
	b := newBackend()
	want := record{traits: traits{Runtime: link.Runtime{Version: 2}, Memory: 1}, Template: "t", Function: "f", Revision: "one"}
	signed := b.keys.sign("uid", want)
	if got, ok := b.keys.verify("uid", signed); !ok || !reflect.DeepEqual(got, want) {
		t.Errorf("its own record is %+v, %v", got, ok)
	}
	for name, forged := range map[string]string{
		"another pod's": b.keys.sign("copy", want), "another installation's": keys("other").sign("uid", want),
		"a changed": strings.Replace(signed, "one", "two", 1), "an unsigned": signed[strings.Index(signed, " "):], "a blank": "",
	} {
		if got, ok := b.keys.verify("uid", forged); ok || got.Template != "" {
			t.Errorf("%s record is taken as %+v", name, got)
		}
	}

	pod, _, err := b.podOf(environment("python:3", nil, nil), nil)
	testenv.Must(t, err)
	var config link.Config
	testenv.Must(t, json.Unmarshal([]byte(pod.Spec.Containers[0].Env[0].Value), &config))
	key := ed25519.NewKeyFromSeed(config.Seed).Public()
	if !b.keys.endpoint(pod).Key.Equal(key) {
		t.Error("the agent has another key than it is dialled by")
	}
	for _, meta := range []metav1.ObjectMeta{{Namespace: "globex", Name: pod.Name}, {Namespace: pod.Namespace, Name: "own-2"}} {
		meta.Annotations = pod.Annotations
		if other := (&corev1.Pod{ObjectMeta: meta}); b.keys.sealed(other) || b.keys.endpoint(other).Key.Equal(key) {
			t.Errorf("the seal or the key counts for %s/%s too", meta.Namespace, meta.Name)
		}
	}
}
