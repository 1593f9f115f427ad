package executor

import (
	"encoding/json"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
)

type object = map[string]any

// variablesOf takes settings that may be nil.
func variablesOf(settings *tenonv1.FunctionSettings) (variables []corev1.EnvVar) {
	if settings == nil {
		return nil
	}
	for _, v := range settings.Spec.Variables {
		variable := corev1.EnvVar{Name: v.Name, Value: v.Value}
		if ref := v.SecretKeyRef; ref != nil {
			selector := &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: ref.Name}, Key: ref.Key}
			variable = corev1.EnvVar{Name: v.Name, ValueFrom: &corev1.EnvVarSource{SecretKeyRef: selector}}
		}
		variables = append(variables, variable)
	}
	return variables
}

// withSettings returns the objects as if the settings were written in their
// podspec. So a backend needs no word of its own for them, and a pooled instance
// still fits wherever variables come with the code.
func withSettings(in inputs) (*fissionv1.Environment, *fissionv1.Function) {
	variables, memory := variablesOf(in.settings), in.settings.MemoryLimit()
	if len(variables) == 0 && memory == 0 {
		return in.env, in.fn
	}
	apply := func(container object) {
		all, _ := container["env"].([]any)
		for _, v := range variables {
			v.Value = strings.ReplaceAll(v.Value, "$", "$$") // the kubelet would expand $(NAME)
			all = append(all, v)
		}
		if container["env"] = all; memory > 0 {
			limitMemory(child(container, "resources"), in.settings.Spec.Memory)
		}
	}
	env, fn := in.env.DeepCopy(), in.fn.DeepCopy()
	if memory > 0 {
		fn.Spec.Resources = edit(fn.Spec.Resources, func(resources object) { limitMemory(resources, in.settings.Spec.Memory) })
	}
	if env == nil {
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

func child(parent object, key string) object {
	found, ok := parent[key].(object)
	if !ok {
		found = object{}
		parent[key] = found
	}
	return found
}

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
