package executor

import (
	"encoding/json"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
)

// object is a decoded JSON object.
type object = map[string]any

// variablesOf returns the variables of settings as those of a container.
func variablesOf(settings fissionv1.VersionSettings) (variables []corev1.EnvVar) {
	for _, v := range settings.Variables {
		variable := corev1.EnvVar{Name: v.Name, Value: v.Value}
		if ref := v.SecretKeyRef; ref != nil {
			selector := &corev1.SecretKeySelector{Key: ref.Key}
			selector.Name = ref.Name
			variable = corev1.EnvVar{Name: v.Name, ValueFrom: &corev1.EnvVarSource{SecretKeyRef: selector}}
		}
		variables = append(variables, variable)
	}
	return variables
}

// withSettings returns the Environment and the Function as if the settings were written in their podspec. So a
// backend need not know of settings, and a spare still fits wherever variables are loaded with the code.
func withSettings(
	env *fissionv1.Environment, fn *fissionv1.Function, settings fissionv1.VersionSettings,
) (*fissionv1.Environment, *fissionv1.Function) {
	variables := variablesOf(settings)
	memory := settings.MemoryLimit()
	if len(variables) == 0 && memory == 0 {
		return env, fn
	}
	apply := func(container object) {
		all, _ := container["env"].([]any)
		for _, v := range variables {
			v.Value = strings.ReplaceAll(v.Value, "$", "$$") // the kubelet would expand $(NAME)
			all = append(all, v)
		}
		container["env"] = all
		if memory > 0 {
			limitMemory(child(container, "resources"), settings.Memory)
		}
	}
	env, fn = env.DeepCopy(), fn.DeepCopy()
	if memory > 0 {
		fn.Spec.Resources = edit(fn.Spec.Resources, func(resources object) {
			limitMemory(resources, settings.Memory)
		})
	}
	if env == nil { // a container function
		fn.Spec.PodSpec = edit(fn.Spec.PodSpec, func(pod object) {
			if containers, _ := pod["containers"].([]any); len(containers) > 0 {
				if first, ok := containers[0].(object); ok {
					apply(first)
				}
			}
		})
		return nil, fn
	}
	env.Spec.Runtime.PodSpec = edit(env.Spec.Runtime.PodSpec, func(pod object) {
		containers, _ := pod["containers"].([]any)
		last := object{"name": env.Name}
		apply(last)
		pod["containers"] = append(containers, last)
	})
	return env, fn
}

func limitMemory(resources object, limit string) { child(resources, "limits")["memory"] = limit }

// child returns the object under a key, and adds an empty one if there is none.
func child(parent object, key string) object {
	found, ok := parent[key].(object)
	if !ok {
		found = object{}
		parent[key] = found
	}
	return found
}

// edit returns a changed copy of raw, which may be nil.
func edit(raw *runtime.RawExtension, change func(object)) *runtime.RawExtension {
	var value object
	if raw != nil {
		_ = json.Unmarshal(raw.Raw, &value) // the schema admits only an object or null
	}
	if value == nil {
		value = object{}
	}
	change(value)
	data, _ := json.Marshal(value)
	return &runtime.RawExtension{Raw: data}
}
