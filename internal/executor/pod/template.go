package pod

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/podnames"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/executor/podmeta"
	"github.com/tenon-faas/tenon/internal/instance/agent/link"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

const (
	// specializePort is where Fission's runtimes listen.
	specializePort = 8888
	// defaultGrace is Fission's. A pod ends as soon as its calls have.
	defaultGrace, maxGrace = fissionv1.UsualGracePeriod, 3600
)

// Config is what the operator decides about every pod.
type Config struct {
	AgentImage string
	// Images holds the stock image of each built-in runtime.
	Images map[runtimes.Language]string
	// ComposerImage has PHP and Composer.
	ComposerImage string
	// ForFissionImages runs the built-in runtimes in place of Fission's images for their languages.
	ForFissionImages bool
	PullPolicy       corev1.PullPolicy
	PullSecrets      []string
	RuntimeClass     string
	Memory           executor.Memory
	// CPU is the request where the objects set none.
	CPU resource.Quantity
	// Disk is the size of /tmp.
	Disk int64
	// Workers is set if the cluster has workers, and WorkerMemory is the memory limit of each, in bytes.
	Workers      bool
	WorkerMemory int64
}

// shape describes a pod. Its JSON is this backend's part of an [executor.Template], and so of the digest by which pods
// are adopted: renaming a field would replace every pod at an upgrade. For the same reason it has nothing of the agent
// but the plan's sizes.
type shape struct {
	traits
	// Gated is set if the pod's own container could run a tenant's code as it
	// starts. It is then held back until the pod's network rules are in force.
	Gated bool
	// Builder is set for a task in an environment's builder image. With ImageUser it runs as the user that the image
	// names.
	Builder, ImageUser  bool `json:",omitempty"`
	Labels, Annotations map[string]string
	Spec                corev1.PodSpec
	Agent               agentLimits `json:",omitzero"`

	// plain is set if the objects ask for nothing that only a pod can give.
	plain bool
}

// builtIn reports whether the pod's own container runs only what Tenon brings.
func (s *shape) builtIn() bool { return s.Launched() && !s.Builder }

// traits are the parts of a shape that are still needed once the pod has started. They are kept in the agent's record.
type traits struct {
	link.Runtime
	// Infinite makes the code's directory be named after its function, as runtimes that allow many functions expect.
	Infinite bool `json:",omitempty"`
	Memory   int64
}

// Template implements [executor.Backend].
func (c *Config) Template(
	env *fissionv1.Environment, fn *fissionv1.Function, sizes plan.Instances,
) (executor.Template, *lease.Error) {
	s, err := c.shapeOf(env, fn, sizes)
	if err != nil {
		return executor.Template{}, &lease.Error{Reason: "PodSpecRefused", Detail: err.Error()}
	}
	template := s.template()
	template.Use = c.use(s)
	template.Sandbox = c.sandboxOf(s, sizes)
	container := s.Spec.Containers[0]
	readsObject := func(v corev1.EnvVar) bool {
		return v.ValueFrom != nil && (v.ValueFrom.SecretKeyRef != nil || v.ValueFrom.ConfigMapKeyRef != nil)
	}
	template.VariablesAtStart = len(container.EnvFrom) > 0 || slices.ContainsFunc(container.Env, readsObject)
	return template, nil
}

// Assess says why a valid environment cannot run, if that is so.
func (c *Config) Assess(env *fissionv1.Environment) kube.Verdict {
	if _, problem := c.Template(env, nil, plan.Instances{}); problem != nil {
		return kube.Problem(problem.Reason, problem.Error())
	}
	if _, err := builderSpecOf(env.Spec.Builder); err != nil {
		return kube.Problem("PodSpecRefused", err.Error())
	}
	return kube.Verdict{}
}

func (s *shape) template() executor.Template {
	more, _ := json.Marshal(s) // it holds plain data only
	return executor.Template{
		Image: s.Spec.Containers[0].Image, Memory: s.Memory, FileName: cmp.Or(s.Language.FileName(), "code"),
		More: string(more),
	}
}

func (c *Config) shapeOf(env *fissionv1.Environment, fn *fissionv1.Function, sizes plan.Instances) (*shape, error) {
	spec, err := podSpecOf(env, fn)
	if err != nil {
		return nil, err
	}
	s := &shape{Spec: spec, Gated: true, Agent: agentLimitsFor(sizes)}
	if env == nil {
		err = s.forContainer(fn)
	} else {
		err = c.forEnvironment(s, env)
	}
	if err != nil {
		return nil, err
	}
	s.plain = isPlain(s.Spec)
	c.complete(s, sizes)
	return s, nil
}

// complete adds what the operator decides.
func (c *Config) complete(s *shape, sizes plan.Instances) {
	container := &s.Spec.Containers[0]
	container.ImagePullPolicy = cmp.Or(container.ImagePullPolicy, c.PullPolicy)
	container.Name = podmeta.ContainerName(container.Name)
	c.size(s, &container.Resources, sizes)
	s.Spec.ImagePullSecrets = slices.DeleteFunc(s.Spec.ImagePullSecrets, func(r corev1.LocalObjectReference) bool {
		return r.Name == ""
	})
	if grace := s.Spec.TerminationGracePeriodSeconds; grace == nil || *grace <= 0 {
		s.Spec.TerminationGracePeriodSeconds = new(int64(defaultGrace))
	} else {
		*grace = min(*grace, maxGrace)
	}
	if c.RuntimeClass != "" {
		s.Spec.RuntimeClassName = &c.RuntimeClass
	}
}

func (c *Config) forEnvironment(s *shape, env *fissionv1.Environment) error {
	container := &s.Spec.Containers[0]
	container.Name = env.Name
	s.Labels, s.Annotations = podmeta.EnvironmentLabels(env), podmeta.Annotations(env.Annotations)
	addPullSecret(&s.Spec, env.Spec.ImagePullSecret)
	if s.Spec.TerminationGracePeriodSeconds == nil {
		s.Spec.TerminationGracePeriodSeconds = new(env.Spec.TerminationGracePeriod)
	}
	s.Language, container.Image = c.builtin(container.Image)
	if s.Language == "" {
		s.Port = specializePort
		s.Version = env.Spec.Version
		s.Infinite = env.Spec.AllowedFunctionsPerContainer == "infinite"
		return nil
	}
	if len(container.Command)+len(container.Args) > 0 {
		return errors.New("command and args are not allowed with a built-in runtime; remove them")
	}
	// The other variables come with the code, so that a pool holds no secret.
	container.Env = slices.DeleteFunc(container.Env, func(v corev1.EnvVar) bool {
		return v.ValueFrom == nil || v.ValueFrom.FieldRef == nil
	})
	container.EnvFrom, container.Ports = nil, nil
	container.LivenessProbe, container.ReadinessProbe, container.StartupProbe = nil, nil, nil // it has no port
	s.Gated = container.Image != c.Images[s.Language] || len(container.Env)+len(container.VolumeMounts) > 0
	return nil
}

func addPullSecret(spec *corev1.PodSpec, name string) {
	spec.ImagePullSecrets = append(spec.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
}

// builtin returns the built-in runtime for an image, or "", and the image to run.
func (c *Config) builtin(image string) (runtimes.Language, string) {
	if language, err := runtimes.ForImage(image); err == nil && (c.ForFissionImages || image == language.Image()) {
		return language, c.Images[language]
	}
	for _, language := range runtimes.Languages() {
		if image != "" && c.Images[language] == image {
			return language, image
		}
	}
	return runtimes.ForStockImage(image), image
}

func (s *shape) forContainer(fn *fissionv1.Function) error {
	container := &s.Spec.Containers[0]
	if container.Image == "" || len(container.Ports) != 1 {
		return errors.New("spec.podspec needs one container, with an image and one port")
	}
	s.Port = int(container.Ports[0].ContainerPort)
	if s.Port == podnames.AgentPort || s.Port == link.HookPort {
		return fmt.Errorf("the ports %d and %d are the agent's; use another", podnames.AgentPort, link.HookPort)
	}
	container.Name = fn.Name
	s.Labels, s.Annotations = podmeta.FunctionLabels(fn), podmeta.Annotations(fn.Annotations)
	for _, ref := range fn.Spec.ConfigMaps {
		source := &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: ref.Name}}
		container.EnvFrom = append(container.EnvFrom, corev1.EnvFromSource{ConfigMapRef: source})
	}
	for _, ref := range fn.Spec.Secrets {
		source := &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: ref.Name}}
		container.EnvFrom = append(container.EnvFrom, corev1.EnvFromSource{SecretRef: source})
	}
	return nil
}
