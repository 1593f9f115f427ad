package pod

import (
	"cmp"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/executor/podmeta"
)

// UnusedInEnvironment names the fields of an environment that are allowed but have no effect on a pod. The environment
// must be one that can run.
func (c *Config) UnusedInEnvironment(env *fissionv1.Environment) (u fissionv1.Unused) {
	spec, err := podSpecOf(env, nil)
	if err != nil {
		return nil
	}
	if language, _ := c.builtin(spec.Containers[0].Image); language != "" {
		u.Add("a built-in runtime has no port", serverFields("the runtime's ", &spec.Containers[0]))
		container, _ := env.Container() // it is valid
		u.AddAll("a built-in runtime takes values as they are", container.References())
	}
	if spec.TerminationGracePeriodSeconds == nil {
		spec.TerminationGracePeriodSeconds = &env.Spec.TerminationGracePeriod
	}
	c.noteOverruled(&u, &spec)
	noteReplaced(&u, "the runtime's ", userOf(&spec, nonRoot), env.Spec.Runtime.Container, env.Spec.Runtime.PodSpec)
	u.AddAll(podmeta.WhyNotCopied, podmeta.NotCopied(env.Labels, env.Annotations))

	if spec, err = builderSpecOf(env.Spec.Builder); err == nil {
		builder := &spec.Containers[0]
		fields := serverFields("the builder's ", builder)
		fields["the builder's command"] = len(builder.Command) > 0
		fields["the builder's args"] = len(builder.Args) > 0
		fields["the builder's workingDir"] = builder.WorkingDir != ""
		u.Add("a build runs buildcmd, and no server", fields)
		noteReplaced(&u, "the builder's ", userOf(&spec, 0), env.Spec.Builder.Container, env.Spec.Builder.PodSpec)
	}
	return u
}

// UnusedInFunction is like UnusedInEnvironment, for a valid function.
func (c *Config) UnusedInFunction(fn *fissionv1.Function) (u fissionv1.Unused) {
	env, annotations := &fissionv1.Environment{}, map[string]string(nil)
	switch fn.Spec.Executor() {
	case fissionv1.ExecutorPool:
		return nil
	case fissionv1.ExecutorContainer:
		env, annotations = nil, fn.Annotations
	}
	if spec, err := podSpecOf(env, fn); err == nil {
		c.noteOverruled(&u, &spec)
		if env == nil {
			noteReplaced(&u, "", userOf(&spec, nonRoot), fn.Spec.PodSpec)
		}
	}
	u.AddAll(podmeta.WhyNotCopied, podmeta.NotCopied(fn.Labels, annotations))
	return u
}

func serverFields(owner string, c *corev1.Container) map[string]bool {
	probed := c.LivenessProbe != nil || c.ReadinessProbe != nil || c.StartupProbe != nil
	return map[string]bool{owner + "ports": len(c.Ports) > 0, owner + "probes": probed}
}

// noteOverruled names what the operator's bounds and choices replace.
func (c *Config) noteOverruled(u *fissionv1.Unused, spec *corev1.PodSpec) {
	asked := spec.Containers[0].Resources.Limits.Memory().Value()
	limit := bytesOf(c.Memory.Limit(asked))
	adjusted := asked > 0 && limit.Value() != asked
	u.Add(fmt.Sprintf("the nearest that is allowed applies, %s", &limit), map[string]bool{"limits.memory": adjusted})
	grace := spec.TerminationGracePeriodSeconds
	tooLong := grace != nil && *grace > maxGrace
	u.Add(fmt.Sprintf("the longest is %d s", maxGrace), map[string]bool{"the grace period": tooLong})
}

// userOf returns the user that a podspec names, or else fallback.
func userOf(spec *corev1.PodSpec, fallback int64) int64 {
	own := cmp.Or(spec.Containers[0].SecurityContext, &corev1.SecurityContext{})
	pod := cmp.Or(spec.SecurityContext, &corev1.PodSecurityContext{})
	return *cmp.Or(own.RunAsUser, pod.RunAsUser, &fallback)
}

// noteReplaced names the fields that the allow-list drops, unless Tenon's own values have the same effect. Each of
// given is a container or a podspec.
func noteReplaced(u *fissionv1.Unused, owner string, user int64, given ...*runtime.RawExtension) {
	type part struct {
		TerminationMessagePath string
		SecurityContext        struct{ RunAsNonRoot bool }
		Containers             []part
	}
	var ownPath, notRoot bool
	for _, raw := range given {
		var whole part
		if raw == nil || json.Unmarshal(raw.Raw, &whole) != nil {
			continue
		}
		for _, p := range append(whole.Containers, whole) {
			path := p.TerminationMessagePath
			ownPath = ownPath || path != "" && path != corev1.TerminationMessagePathDefault
			notRoot = notRoot || p.SecurityContext.RunAsNonRoot
		}
	}
	u.Add("Tenon reads the usual path", map[string]bool{owner + "terminationMessagePath": ownPath})
	u.Add("set a runAsUser other than 0", map[string]bool{owner + "runAsNonRoot": notRoot && user == 0})
}
