package pod

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/internal/instance/task"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

const (
	builderContainer = fissionv1.BuilderContainerName
	buildLabel       = "tenon.dev/build"
	taskDisk         = 2 << 30
)

var fissionBuilder = regexp.MustCompile(`(?:^|/)fission/(?:python|node|go|php|ruby)-builder(?:-[\w.-]+)?(?:[:@].*)?$`)

// Toolchain returns the toolchain that builds an environment's source. The output of Fission's builders suits only
// Fission's runtimes, so for a built-in runtime the built-in toolchain replaces them.
func (c *Config) Toolchain(env *fissionv1.Environment) (task.Toolchain, error) {
	s, err := c.shapeOf(env, nil, plan.Instances{})
	if err != nil {
		return task.Toolchain{}, err
	}
	named, _ := runtimes.ForImage(env.Spec.Runtime.Image) // "" for any other image
	switch builder := env.Spec.Builder.Image; {
	case s.Language != "" && (builder == "" || fissionBuilder.MatchString(builder)):
		return task.Toolchain{Kind: task.BuiltIn, Language: s.Language}, nil
	case builder != "":
		return task.Toolchain{Kind: task.Image, Language: cmp.Or(s.Language, named)}, nil
	case named != "":
		return task.Toolchain{Kind: task.None, Language: named}, nil
	}
	return task.Toolchain{}, fmt.Errorf("the Environment %q has no builder; "+
		"set its spec.builder.image, or send code that is ready to run as spec.deployment", env.Name)
}

// TaskUse implements [executor.TaskBackend].
func (c *Config) TaskUse(t task.Task) (quota.Use, error) {
	s, err := c.taskShape(t)
	if err != nil {
		return quota.Use{}, err
	}
	return c.use(s), nil
}

func (c *Config) taskShape(t task.Task) (*shape, error) {
	env := t.Env
	if env == nil {
		env = &fissionv1.Environment{}
		env.Spec.Runtime.Image = c.Images[t.Toolchain.Language]
	}
	spec, err := builderSpecOf(env.Spec.Builder)
	if err != nil {
		return nil, err
	}
	s := &shape{
		Spec: spec, Gated: true, Builder: t.Toolchain.Kind == task.Image, Labels: map[string]string{buildLabel: "true"},
	}
	s.Task = true
	s.ImageUser = s.Builder
	s.Spec.ServiceAccountName = rbac.BuilderAccount
	addPullSecret(&s.Spec, env.Spec.ImagePullSecret)

	// What a builder's container says of Fission's own server does not apply.
	container := &s.Spec.Containers[0]
	container.Name = builderContainer
	container.Args, container.Ports, container.WorkingDir = nil, nil, ""
	container.LivenessProbe, container.ReadinessProbe, container.StartupProbe = nil, nil, nil
	if !s.Builder {
		if err := c.forToolchain(s, env, t.Env != nil && t.Toolchain.Language == runtimes.PHP); err != nil {
			return nil, err
		}
	}
	s.Agent = agentLimitsFor(executor.SizesOf(&t.Plan))
	sized := *c
	sized.Memory.Max = max(t.Memory, c.Memory.Max)
	sized.Disk = taskDisk
	sized.complete(s, executor.TaskSizes(t, useOf(c.agentResources(s.Agent))))
	return s, nil
}

// forToolchain makes s build in the runtime's own image and on its kind of node, so that native code fits the runtime.
func (c *Config) forToolchain(s *shape, env *fissionv1.Environment, composer bool) error {
	runtime, err := c.shapeOf(env, nil, plan.Instances{})
	if err != nil {
		return err
	}
	spec, container := &s.Spec, &s.Spec.Containers[0]
	container.Image = runtime.Spec.Containers[0].Image
	container.ImagePullPolicy = runtime.Spec.Containers[0].ImagePullPolicy
	customized := len(container.Env)+len(container.EnvFrom)+len(container.VolumeMounts) > 0
	s.Gated = container.Image != c.Images[runtime.Language] || customized
	if composer { // Composer's image has other PHP extensions than the runtime's
		container.Image = c.ComposerImage
		ignoreExtensions := corev1.EnvVar{Name: "COMPOSER_IGNORE_PLATFORM_REQ", Value: "ext-*"}
		container.Env = append([]corev1.EnvVar{ignoreExtensions}, container.Env...)
	}
	if len(spec.NodeSelector)+len(spec.Tolerations) == 0 && spec.Affinity == nil {
		spec.NodeSelector = runtime.Spec.NodeSelector
		spec.Tolerations = runtime.Spec.Tolerations
		spec.Affinity = runtime.Spec.Affinity
	}
	for _, secret := range runtime.Spec.ImagePullSecrets {
		if !slices.Contains(spec.ImagePullSecrets, secret) {
			spec.ImagePullSecrets = append(spec.ImagePullSecrets, secret)
		}
	}
	return nil
}
