package pod

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"pgregory.net/rapid"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// Each has some YAML, and what its refusal must name.
var (
	refusedInPod = map[string]string{
		"hostNetwork: true": "hostNetwork", "hostPID: true": "hostPID", "hostIPC: true": "hostIPC",
		"shareProcessNamespace: true": "shareProcessNamespace",
		"HostNetwork: true":           "HostNetwork", "hostnetwork: true": "hostnetwork", "Volumes: [{name: v}]": "Volumes",
		"serviceAccountName: admin": "serviceAccountName", "serviceAccount: admin": "serviceAccount",
		"automountServiceAccountToken: true": "automountServiceAccountToken",
		"nodeName: control":                  "nodeName", "priorityClassName: system-node-critical": "priorityClassName",
		"runtimeClassName: runc": "runtimeClassName",
		"schedulerName: own":     "schedulerName", "hostAliases: [{ip: 192.0.2.1}]": "hostAliases",
		"resources: {limits: {memory: 1Ti}}":                                                  "resources",
		"initContainers: [{name: i, image: i}]":                                               "initContainers",
		"ephemeralContainers: [{name: e, image: e}]":                                          "ephemeralContainers",
		"containers: [{name: own}, {name: sidecar, image: s}]":                                "containers[1]",
		"containers: [{name: own}, {name: fetcher, image: s}]":                                "containers[1]",
		"volumes: [{name: v, hostPath: {path: /}}]":                                           "volumes[0].hostPath",
		"volumes: [{name: v, emptyDir: {}, HOSTPATH: {path: /}}]":                             "volumes[0].HOSTPATH",
		"volumes: [{name: v, projected: {sources: [{serviceAccountToken: {path: t}}]}}]":      "volumes[0].projected",
		"volumes: [{name: v, csi: {driver: d}}]":                                              "volumes[0].csi",
		"volumes: [{name: v, nfs: {server: s}}]":                                              "volumes[0].nfs",
		"volumes: [{name: v, emptyDir: {medium: HugePages}}]":                                 "volumes[0].emptyDir.medium",
		"volumes: [{name: v, emptyDir: {sizeLimit: '1e-999999999'}}]":                         "volumes[0].emptyDir.sizeLimit",
		"volumes: {name: v}":                                                                  "volumes",
		"securityContext: {sysctls: [{name: kernel.shm_rmid_forced, value: '1'}]}":            "securityContext.sysctls",
		"securityContext: {seccompProfile: {type: Unconfined}}":                               "securityContext.seccompProfile.type",
		"securityContext: {seLinuxOptions: {type: spc_t}}":                                    "securityContext.seLinuxOptions",
		"affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{}]}}": "affinity.podAntiAffinity",
		"tolerations: [{operator: Exists}]":                                                   "tolerations[0].key",
		"tolerations: [{Key: own, operator: Exists}]":                                         "tolerations[0].key",
		"tolerations: [{key: node-role.kubernetes.io/control-plane}]":                         "tolerations[0].key",
	}
	refusedInContainer = map[string]string{
		"securityContext: {privileged: true}":                                        "securityContext.privileged",
		"securityContext: {Privileged: true}":                                        "securityContext.Privileged",
		"SecurityContext: {privileged: true}":                                        "SecurityContext",
		"securityContext: {allowPrivilegeEscalation: true}":                          "securityContext.allowPrivilegeEscalation",
		"securityContext: {capabilities: {add: [NET_ADMIN]}}":                        "securityContext.capabilities.add",
		"securityContext: {procMount: Unmasked}":                                     "securityContext.procMount",
		"securityContext: {seccompProfile: {type: Unconfined}}":                      "securityContext.seccompProfile.type",
		"securityContext: {appArmorProfile: {type: Unconfined}}":                     "securityContext.appArmorProfile",
		"ports: [{containerPort: 80, hostPort: 80}]":                                 "ports[0].hostPort",
		"livenessProbe: {httpGet: {host: 192.0.2.1, port: 80}}":                      "livenessProbe.httpGet.host",
		"readinessProbe: {tcpSocket: {host: 192.0.2.1, port: 80}}":                   "readinessProbe.tcpSocket.host",
		"startupProbe: {httpGet: {Host: 192.0.2.1, port: 80}}":                       "startupProbe.httpGet.Host",
		"lifecycle: {postStart: {httpGet: {host: 192.0.2.1}}}":                       "lifecycle",
		"volumeDevices: [{name: v, devicePath: /dev/v}]":                             "volumeDevices",
		"volumeMounts: [{name: v, mountPropagation: Bidirectional}]":                 "volumeMounts[0].mountPropagation",
		"restartPolicy: Always":                                                      "restartPolicy",
		"resources: {limits: {memory: '1e-999999999'}}":                              "resources.limits.memory",
		"resources: {limits: {memory: 8Ei}}":                                         "resources.limits.memory",
		"resources: {requests: {cpu: -1}}":                                           "resources.requests.cpu",
		"resources: {requests: {cpu: 1e+99}}":                                        "resources.requests.cpu",
		"env: [{name: A, valueFrom: {resourceFieldRef: {divisor: '1e-999999999'}}}]": "env[0].valueFrom.resourceFieldRef",
	}
)

// What is allowed, at the edges of that.
var (
	allowedInPod = []string{
		"{hostNetwork: false, nodeName: '', initContainers: [], automountServiceAccountToken: false, dnsConfig: {}, priority: null}",
		"securityContext: {runAsUser: 0, fsGroup: 0, seccompProfile: {type: RuntimeDefault}}",
		"securityContext: {runAsUser: 7, runAsNonRoot: false}",
		"volumes: [{name: v, secret: {secretName: s, hostPath: {path: /}}}, {name: w, emptyDir: {medium: Memory, sizeLimit: 1Mi}}, " +
			"{name: x, hostPath: {}}]",
		"tolerations: [{key: gpu, Key: '', KEY: CriticalAddonsOnly, operator: Exists}]",
		"terminationGracePeriodSeconds: 9000000000", "terminationGracePeriodSeconds: -1", "affinity: {nodeAffinity: {}}",
	}
	allowedInContainer = []string{
		"securityContext: {privileged: false, allowPrivilegeEscalation: false, capabilities: {add: [], drop: [CHOWN]}}",
		"securityContext: {runAsUser: 0, seccompProfile: {type: RuntimeDefault}}", "securityContext: {readOnlyRootFilesystem: false}",
		"resources: {limits: {memory: 1Pi}}", "resources: {limits: {memory: 1m}, requests: {memory: 1Ti}}",
		"resources: {requests: {memory: 512Mi}}",
		"livenessProbe: {httpGet: {host: '', port: 80}}", "readinessProbe: {exec: {command: ['true']}}", "lifecycle: {}",
		"env: [{name: TENON_AGENT, value: '{}'}]", "envFrom: [{secretRef: {name: s}}]", "terminationMessagePath: /dev/termination-log",
	}
)

func TestDangerousFieldsAreRefusedByName(t *testing.T) {
	refuses := func(env *fissionv1.Environment, fn *fissionv1.Function, name string) {
		t.Helper()
		if _, problem := newBackend().Template(env, fn,
			plan.Instances{}); problem == nil || problem.Reason != "PodSpecRefused" || !strings.Contains(problem.Detail, name+" ") {
			t.Errorf("want %s refused, got %v", name, problem)
		}
	}
	inPod := func(podSpec *runtime.RawExtension, name string) {
		t.Helper()
		refuses(environment("python:3", nil, podSpec), nil, "spec.runtime.podspec."+name)
		refuses(nil, function(t, "container", podSpec), "spec.podspec."+name)
	}
	for text, name := range refusedInPod {
		inPod(raw(t, text), name)
	}
	for text, name := range refusedInContainer {
		refuses(environment("own/env", raw(t, text), nil), nil, "spec.runtime.container."+name)
		inPod(raw(t, "containers: [{name: own, "+text+"}]"), "containers[0]."+name)
	}

	both := raw(t, "{hostPID: true, nodeName: control}")
	inPod(both, "hostPID")
	inPod(both, "nodeName")
	refuses(environment("python:3", raw(t, "command: [sh]"), nil), nil, "command")
	refuses(environment("python:3", raw(t, "volumeMounts: [{name: tenon-tenon, mountPath: /writable}]"), nil), nil, "volumeMounts")
	refuses(nil, function(t, "container", raw(t, "containers: [{image: own, ports: [{containerPort: 9876}]}]")), "9876")
	refuses(nil, function(t, "container", raw(t, "containers: [{image: own}]")), "spec.podspec")
	huge := function(t, "newdeploy", nil)
	huge.Spec.Resources = raw(t, "limits: {cpu: '1e999999999'}")
	refuses(environment("python:3", nil, nil), huge, "spec.resources.limits.cpu")
}

// confined checks the pods that the two make in each place where they can stand, and counts them.
func confined(t *testing.T, fatal func(...any), container, podSpec []byte) (accepted int) {
	c, p := &runtime.RawExtension{Raw: container}, &runtime.RawExtension{Raw: podSpec}
	for _, env := range []*fissionv1.Environment{
		environment("python:3", c, p), environment("fission/go-env", c, p), environment("own/env", c, p), nil,
	} {
		if pod, _, err := newBackend().podOf(env,
			function(t, map[bool]string{true: "container", false: "newdeploy"}[env == nil], p)); err == nil {
			accepted++
			if powers(pod) != nil {
				fatal(powers(pod))
			}
		}
	}
	return accepted
}

func TestWhateverIsAcceptedIsConfined(t *testing.T) {
	// mixture lays allowed fields over each other, and now and then a refused one.
	mixture := func(rt *rapid.T, base string, allowed []string, refused map[string]string) (mixed object, harmless bool) {
		texts := rapid.SliceOfN(rapid.SampledFrom(allowed), 0, 5).Draw(rt, "allowed")
		harmless = rapid.IntRange(0, 7).Draw(rt, "kind") < 7
		if !harmless {
			texts = append(texts, rapid.SampledFrom(slices.Sorted(maps.Keys(refused))).Draw(rt, "refused"))
		}
		for _, text := range append([]string{base}, texts...) {
			if err := json.Unmarshal(raw(t, text).Raw, &mixed); err != nil {
				rt.Fatal(err)
			}
		}
		return mixed, harmless
	}
	rapid.Check(t, func(rt *rapid.T) {
		container, first := mixture(rt, "{}", allowedInContainer, refusedInContainer)
		inner, second := mixture(rt, "{name: own, ports: [{containerPort: 80}]}", allowedInContainer, refusedInContainer)
		podSpec, third := mixture(rt, "{}", allowedInPod, refusedInPod)
		inner["image"] = rapid.SampledFrom([]string{"", "own/image"}).Draw(rt, "image")
		if podSpec["containers"] == nil {
			podSpec["containers"] = []any{inner}
		}
		c, _ := json.Marshal(container)
		p, _ := json.Marshal(podSpec)
		if accepted := confined(t, rt.Fatal, c, p); first && second && third && accepted < 3 {
			rt.Fatalf("only %d environments take %s and %s", accepted, c, p)
		}
	})
}

func FuzzWhateverIsAcceptedIsConfined(f *testing.F) {
	for i, text := range allowedInContainer {
		f.Add(raw(f, text).Raw, raw(f, allowedInPod[i%len(allowedInPod)]).Raw)
	}
	for _, odd := range []string{
		`null`, `[]`, `{"containers":[null]}`, `{"containers":null,"resources":{"limits":null}}`,
		`{"containers":[],"volumes":[7],"env":"x"}`,
		`{"containers":[{"name":"own","image":"i","ports":[{"containerPort":80}]}],"hostPID":true,"hostPID":false}`,
		`{"host\u0050ID":true,"securityContext":{"runAsUser":1e30}}`,
	} {
		f.Add([]byte(odd), []byte(odd))
		f.Add([]byte("{}"), []byte(odd))
	}
	f.Fuzz(func(t *testing.T, container, podSpec []byte) { confined(t, t.Fatal, container, podSpec) })
}
