package process

import (
	"fmt"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/executor/podmeta"
)

const noContainers = "tenon serve runs no containers"

var fissionBuilder = regexp.MustCompile(`(?:^|/)fission/[\w-]+-builder(?:-[\w.-]+)?(?:[:@].*)?$`)

// UnusedInEnvironment names the fields of an environment that have no effect on a sandbox. The environment must be one
// that can run.
func (b *Backend) UnusedInEnvironment(env *fissionv1.Environment) (u fissionv1.Unused) {
	s := &env.Spec
	runtime, _ := env.Container() // it is valid
	u.AddAll(noContainers, slices.Concat(runtime.Other, runtime.ForPods))
	u.Add(noContainers, map[string]bool{"spec.imagepullsecret": s.ImagePullSecret != ""})
	grace := s.TerminationGracePeriod
	u.Add("an instance stops when its calls have ended", map[string]bool{
		"spec.terminationGracePeriod": grace != 0 && grace != fissionv1.UsualGracePeriod,
	})
	u.AddAll("values are taken as they are", runtime.References())
	b.noteMemory(&u, runtime.Memory)
	u.AddAll(podmeta.WhyNotCopied, podmeta.NotCopied(env.Labels, env.Annotations))

	_, other := builderVariables(env)
	if s.Builder.Image != "" && !fissionBuilder.MatchString(s.Builder.Image) {
		other = append(other, "spec.builder.image")
	}
	u.AddAll("tenon serve builds with this machine's toolchains, and plain variables", other)
	return u
}

// UnusedInFunction is like UnusedInEnvironment, for a valid function.
func (b *Backend) UnusedInFunction(fn *fissionv1.Function) (u fissionv1.Unused) {
	if fn.Spec.Executor() == fissionv1.ExecutorNewDeploy {
		u.AddAll(noContainers, fissionv1.AmountsButMemory("spec.resources", fn.Spec.Resources))
		memory, _ := fissionv1.MemoryLimit(fn.Spec.Resources)
		b.noteMemory(&u, memory)
		u.AddAll(podmeta.WhyNotCopied, podmeta.NotCopied(fn.Labels, nil))
	}
	return u
}

func (b *Backend) noteMemory(u *fissionv1.Unused, asked int64) {
	limit := b.Memory.Limit(asked)
	why := fmt.Sprintf("the nearest that is allowed applies, %s", resource.NewQuantity(limit, resource.BinarySI))
	u.Add(why, map[string]bool{"limits.memory": asked > 0 && limit != asked})
}

// builderVariables returns the variables that an environment gives its builder as plain values. other names all else
// that the environment asks of its builder, which a sandbox cannot do. env may be nil.
func builderVariables(env *fissionv1.Environment) (variables, other []string) {
	if env == nil {
		return nil, nil
	}
	builder, err := env.BuilderContainer()
	other = slices.Concat(builder.Other, builder.ForPods)
	if err != nil {
		other = append(other, err.Error())
	}
	for _, v := range builder.Env {
		if v.ValueFrom != nil {
			other = append(other, "valueFrom of the builder's variable "+v.Name)
		} else {
			variables = append(variables, v.Name+"="+v.Value)
		}
	}
	if len(builder.EnvFrom) > 0 {
		other = append(other, "the builder's envFrom")
	}
	if builder.Memory > 0 {
		other = append(other, "the builder's limits.memory")
	}
	return variables, append(other, builder.References()...)
}
