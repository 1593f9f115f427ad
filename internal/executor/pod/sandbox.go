package pod

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// sandboxOf describes the sandbox that can stand in for a pod. It returns the zero value if the pod is needed.
func (c *Config) sandboxOf(s *shape, sizes plan.Instances) executor.Sandbox {
	container := &s.Spec.Containers[0]
	stock := s.Language != "" && container.Image == c.Images[s.Language]
	// The other half is for the worker's own processes and for other tenants.
	fits := s.Memory <= c.WorkerMemory/2
	if !c.Workers || !sizes.Workers || c.RuntimeClass != "" || !stock || !s.plain || !fits {
		return executor.Sandbox{}
	}
	return executor.Sandbox{
		Language: s.Language, Image: s.Language.Image(), Name: container.Name,
		Memory: s.Memory, CPU: cpuIn(container.Resources.Limits),
		Fresh: sizes.FreshInterpreters && s.Language.Forks(),
	}
}

// isPlain reports whether a user's podspec has only what a sandbox honours, or has no use for. It clears those fields
// and wants nothing to be left, so a field that users are allowed later needs a pod until it is named here.
func isPlain(given corev1.PodSpec) bool {
	spec := given.DeepCopy()
	container := spec.Containers[0]
	spec.Containers = nil

	// A worker has the image already.
	spec.ImagePullSecrets = nil
	container.Name, container.Image, container.ImagePullPolicy = "", "", ""

	delete(container.Resources.Limits, corev1.ResourceMemory)
	delete(container.Resources.Limits, corev1.ResourceCPU)
	if grace := spec.TerminationGracePeriodSeconds; grace != nil && *grace <= defaultGrace {
		spec.TerminationGracePeriodSeconds = nil
	}
	clearIfEmpty(&spec.SecurityContext)
	clearIfEmpty(&spec.Affinity)
	clearIfEmpty(&container.SecurityContext)
	return isEmpty(*spec) && isEmpty(container)
}

// isEmpty takes an empty map or list for none.
func isEmpty[T any](value T) bool {
	var zero T
	return equality.Semantic.DeepEqual(value, zero)
}

func clearIfEmpty[T any](field **T) {
	if *field != nil && isEmpty(**field) {
		*field = nil
	}
}
