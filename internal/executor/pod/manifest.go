package pod

import (
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/base/podnames"
	"github.com/tenon-faas/tenon/internal/executor/podmeta"
	"github.com/tenon-faas/tenon/internal/instance/agent/link"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
)

const (
	agentContainer = podmeta.AgentContainer
	agentProgram   = "/tenon-agent"
	nonRoot        = 65532
	// codeDisk holds the largest archive, packed and unpacked.
	codeDisk = "2Gi"
	// awaitLauncher is a script that waits for the launcher and runs it. Now and then the runtime's container starts
	// before the agent has written the launcher. Each pause starts a program, so on a busy node they grow longer.
	awaitLauncher = `for pause in 0.02 0.02 0.05 0.1 0.2; do [ -x "$0" ] || sleep $pause 2>/dev/null; done; ` +
		`until [ -x "$0" ]; do sleep 0.5 2>/dev/null || sleep 1; done; exec "$0" "$1"`
)

// manifest returns the pod of an instance. The pod shares memory with s, which must not be used again.
//
// The agent and the runtime are two ordinary containers, which the kubelet starts
// in one go; an init container would add a second to every start. Only a gated
// pod pays that: its agent is a sidecar that holds the runtime back.
func (b *Backend) manifest(key types.NamespacedName, s *shape) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: key.Namespace, Name: key.Name,
			Labels:      map[string]string{kube.InstanceLabel: "true", kube.ManagedByLabel: kube.ManagedBy},
			Annotations: map[string]string{sealAnnotation: b.keys.seal(key)},
		},
		Spec: s.Spec,
	}
	maps.Copy(pod.Labels, s.Labels)
	maps.Copy(pod.Annotations, s.Annotations)

	spec := &pod.Spec
	agent := b.agentContainer(key, s)
	runtime := s.Spec.Containers[0]
	spec.ServiceAccountName = cmp.Or(spec.ServiceAccountName, rbac.FetcherAccount)
	spec.RestartPolicy = corev1.RestartPolicyNever
	spec.AutomountServiceAccountToken = new(false)
	spec.EnableServiceLinks = new(false)
	for _, name := range b.PullSecrets {
		addPullSecret(spec, name)
	}
	if b.RouterIP != nil && b.RouterIP() != "" {
		names := []string{"router.fission", "router.fission.svc", "router.fission.svc.cluster.local"}
		spec.HostAliases = []corev1.HostAlias{{IP: b.RouterIP(), Hostnames: names}}
	}
	confine(spec, &runtime, s)
	b.addSharedVolumes(spec, &agent, &runtime, s)
	runtime.TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError
	if s.Launched() {
		b.useLauncher(&runtime, s)
	}
	if s.Gated {
		b.gateRuntime(key, &agent, &runtime)
		spec.InitContainers = []corev1.Container{agent}
		spec.Containers = []corev1.Container{runtime}
	} else {
		spec.Containers = []corev1.Container{agent, runtime}
	}
	return pod
}

func (b *Backend) agentContainer(key types.NamespacedName, s *shape) corev1.Container {
	settings := link.Config{CA: b.Identity.CA, Seed: b.keys.seed(key), Hook: b.keys.hook(key), Runtime: s.Runtime}
	config, _ := json.Marshal(settings) // plain data
	podUID := &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.uid"}}
	agent := corev1.Container{
		Name: agentContainer, Image: b.AgentImage, ImagePullPolicy: corev1.PullIfNotPresent,
		Command: []string{agentProgram},
		Env: []corev1.EnvVar{
			{Name: podnames.AgentConfigVariable, Value: string(config)},
			{Name: link.PodVariable, ValueFrom: podUID},
		},
		Resources: b.agentResources(s.Agent),
		SecurityContext: &corev1.SecurityContext{
			RunAsUser: new(int64(nonRoot)), RunAsGroup: new(int64(nonRoot)), RunAsNonRoot: new(true),
			AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
			Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
	if s.Agent.Memory > 0 {
		agent.Env = append(agent.Env, corev1.EnvVar{Name: "GOMEMLIMIT", Value: strconv.FormatInt(s.Agent.Memory/2, 10)})
	}
	return agent
}

// confine sets the security contexts. The pod meets the Pod Security level "restricted", or "baseline" if its podspec
// asks for root.
func confine(spec *corev1.PodSpec, runtime *corev1.Container, s *shape) {
	spec.SecurityContext = cmp.Or(spec.SecurityContext, &corev1.PodSecurityContext{})
	runtime.SecurityContext = cmp.Or(runtime.SecurityContext, &corev1.SecurityContext{})
	pod, own := spec.SecurityContext, runtime.SecurityContext
	pod.SeccompProfile = &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}
	own.RunAsUser = cmp.Or(own.RunAsUser, pod.RunAsUser)
	if !s.ImageUser {
		own.RunAsUser = cmp.Or(own.RunAsUser, new(int64(nonRoot)))
	}
	own.RunAsGroup = cmp.Or(own.RunAsGroup, pod.RunAsGroup, own.RunAsUser)
	own.RunAsNonRoot = new(own.RunAsUser != nil && *own.RunAsUser != 0)
	own.AllowPrivilegeEscalation = new(false)
	own.SeccompProfile = nil
	own.Capabilities = cmp.Or(own.Capabilities, &corev1.Capabilities{})
	if *own.RunAsNonRoot {
		own.Capabilities.Drop = []corev1.Capability{"ALL"}
	} else { // the router knows a tenant by its address, which raw sockets could forge
		own.Capabilities.Drop = append(own.Capabilities.Drop, "NET_RAW")
	}
	if s.builtIn() {
		own.ReadOnlyRootFilesystem = cmp.Or(own.ReadOnlyRootFilesystem, new(true))
	} else if !s.Task && s.Port < 1024 {
		pod.Sysctls = []corev1.Sysctl{{Name: "net.ipv4.ip_unprivileged_port_start", Value: "0"}}
	}
}

// addSharedVolumes adds the directories through which code and files reach the runtime.
func (b *Backend) addSharedVolumes(spec *corev1.PodSpec, agent, runtime *corev1.Container, s *shape) {
	add := func(dir string, source corev1.EmptyDirVolumeSource, readOnly bool, writer *corev1.Container) {
		mount := corev1.VolumeMount{Name: "tenon-" + path.Base(dir), MountPath: dir}
		volume := corev1.Volume{Name: mount.Name, VolumeSource: corev1.VolumeSource{EmptyDir: &source}}
		spec.Volumes = append(spec.Volumes, volume)
		if writer != nil {
			writer.VolumeMounts = append(writer.VolumeMounts, mount)
		}
		mount.ReadOnly = readOnly
		runtime.VolumeMounts = append(runtime.VolumeMounts, mount)
	}
	if !s.Launched() && s.Version == 0 {
		return
	}
	code := corev1.EmptyDirVolumeSource{SizeLimit: new(resource.MustParse(codeDisk))}
	add(link.CodeDir, code, s.Language != "", agent)
	add(link.SecretsDir, corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}, true, agent)
	add(link.ConfigsDir, corev1.EmptyDirVolumeSource{}, true, agent)
	if !s.Launched() {
		return
	}
	add(link.ToolsDir, corev1.EmptyDirVolumeSource{}, true, agent)
	disk := b.Disk
	if s.Task {
		disk = taskDisk
		add(link.TaskDir, corev1.EmptyDirVolumeSource{SizeLimit: new(bytesOf(disk))}, false, nil)
	}
	if !s.builtIn() {
		return
	}
	for _, mount := range runtime.VolumeMounts {
		if mount.MountPath == "/tmp" {
			return
		}
	}
	tmp := corev1.EmptyDirVolumeSource{SizeLimit: new(bytesOf(disk))}
	if !s.Task {
		tmp.Medium = corev1.StorageMediumMemory // so that it counts towards the container's limit
	}
	add("/tmp", tmp, false, nil)
}

// useLauncher makes the runtime's container start with the launcher, for a built-in runtime or a task. A Go function is
// a static binary that needs nothing of its language's image, so it runs in the agent's image.
func (b *Backend) useLauncher(runtime *corev1.Container, s *shape) {
	if s.Builder { // the pod is gated, so the launcher is already written, and the image needs no shell
		runtime.Command = []string{link.Launcher, link.LaunchArgument}
		if *runtime.SecurityContext.RunAsNonRoot {
			runtime.Env = append([]corev1.EnvVar{{Name: "HOME", Value: "/tmp"}}, runtime.Env...)
		}
		return
	}
	dirs := []corev1.EnvVar{{Name: "HOME", Value: "/tmp"}, {Name: "TMPDIR", Value: "/tmp"}}
	runtime.Env = slices.Concat(dirs, runtime.Env)
	runtime.Command = []string{"/bin/sh", "-c", awaitLauncher, link.Launcher, link.LaunchArgument}
	if s.Language == runtimes.Go {
		runtime.Image, runtime.ImagePullPolicy = b.AgentImage, corev1.PullIfNotPresent
		runtime.Command = []string{agentProgram, link.LaunchArgument}
	}
}

// gateRuntime makes the agent a sidecar whose startup probe holds the runtime back until the controller has seen the
// pod's address. By then, whatever enforces NetworkPolicy has seen it too. It also adds a preStop hook, which delays
// the runtime's SIGTERM until its calls are over.
func (b *Backend) gateRuntime(key types.NamespacedName, agent, runtime *corev1.Container) {
	hook := func(path string) *corev1.HTTPGetAction {
		return &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt32(link.HookPort)}
	}
	agent.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	agent.StartupProbe = &corev1.Probe{
		ProbeHandler:  corev1.ProbeHandler{HTTPGet: hook(link.EnrolledPath)},
		PeriodSeconds: 1, TimeoutSeconds: int32(link.EnrolledWait.Seconds()) + 1, FailureThreshold: 600,
	}
	runtime.Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{HTTPGet: hook(b.keys.hook(key))}}
}
