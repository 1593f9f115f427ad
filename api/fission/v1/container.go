package v1

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
)

// Container is the part of a core Container that applies to an instance that has no pod.
// +kubebuilder:object:generate=false
type Container struct {
	Env     []corev1.EnvVar
	EnvFrom []corev1.EnvFromSource
	// Memory is the limit in bytes, or 0.
	Memory int64
	// Other names the fields that were set and are not among those above.
	Other []string
	// ForPods names the images and resource amounts, other than the memory limit, that were set. They
	// apply only to pods, and are not part of a revision.
	ForPods []string `json:"-"`

	// image is the default image. A container that names the same image changes nothing.
	image string
}

type rawFields map[string]json.RawMessage

// Container merges resources, runtime.container and runtime.podspec, in that order.
func (e *Environment) Container() (Container, error) {
	c := Container{image: e.Spec.Runtime.Image, ForPods: AmountsButMemory("spec.resources", e.Spec.Resources)}
	var err error
	if c.Memory, err = MemoryLimit(e.Spec.Resources); err != nil {
		return c, fmt.Errorf("spec.resources: %w", err)
	}
	err = c.mergeBoth("spec.runtime", e.Spec.Runtime.Container, e.Spec.Runtime.PodSpec, e.Name)
	return c, err
}

// BuilderContainerName is the name of the builder's container in a builder's podspec.
const BuilderContainerName = "builder"

// BuilderContainer merges builder.container and builder.podspec.
func (e *Environment) BuilderContainer() (Container, error) {
	c := Container{image: e.Spec.Builder.Image}
	err := c.mergeBoth("spec.builder", e.Spec.Builder.Container, e.Spec.Builder.PodSpec, BuilderContainerName)
	return c, err
}

var reference = regexp.MustCompile(`\$\(([^()]+)\)`)

// References describes each variable that has a $(NAME) reference that a kubelet would expand.
func (c *Container) References() (references []string) {
	earlier := map[string]bool{}
	for _, v := range c.Env {
		for _, match := range reference.FindAllStringSubmatch(v.Value, -1) {
			if earlier[match[1]] || len(c.EnvFrom) > 0 {
				references = append(references, "$(…) in the variable "+v.Name)
				break
			}
		}
		earlier[v.Name] = true
	}
	return references
}

func (c *Container) mergeBoth(path string, container, podSpec *runtime.RawExtension, name string) error {
	if container != nil {
		if err := c.merge(path+".container", container.Raw); err != nil {
			return err
		}
	}
	if podSpec != nil {
		return c.mergePod(path+".podspec", podSpec.Raw, name)
	}
	return nil
}

func (c *Container) mergePod(path string, raw []byte, name string) error {
	return eachField(path, raw, func(key string, value []byte) error {
		if key != "containers" {
			c.Other = append(c.Other, path+"."+key)
			return nil
		}
		var containers []json.RawMessage
		if err := json.Unmarshal(value, &containers); err != nil {
			return err
		}
		for i, container := range containers {
			var head struct{ Name string }
			if err := json.Unmarshal(container, &head); err != nil {
				return err
			}
			item := fmt.Sprintf("%s.containers[%d]", path, i)
			if head.Name != name {
				c.Other = append(c.Other, item)
			} else if err := c.merge(item, container); err != nil {
				return err
			}
		}
		return nil
	})
}

func (c *Container) merge(path string, raw []byte) error {
	return eachField(path, raw, func(key string, value []byte) error {
		switch key {
		case "name":
		case "imagePullPolicy":
			c.ForPods = append(c.ForPods, path+"."+key)
		case "image":
			var image string
			if json.Unmarshal(value, &image) != nil || image != c.image {
				c.ForPods = append(c.ForPods, path+".image")
			}
		case "env":
			return c.mergeEnv(value)
		case "envFrom":
			var from []corev1.EnvFromSource
			err := json.Unmarshal(value, &from)
			c.EnvFrom = append(c.EnvFrom, from...)
			return err
		case "resources":
			resources := &runtime.RawExtension{Raw: value}
			c.ForPods = append(c.ForPods, AmountsButMemory(path+".resources", resources)...)
			memory, err := MemoryLimit(resources)
			if memory > 0 {
				c.Memory = memory
			}
			return err
		default:
			c.Other = append(c.Other, path+"."+key)
		}
		return nil
	})
}

func (c *Container) mergeEnv(raw []byte) error {
	// This is not a corev1.EnvVar, because that holds a Quantity, which is unsafe to parse unchecked.
	var vars []struct {
		Name, Value string
		ValueFrom   *struct {
			SecretKeyRef    *corev1.SecretKeySelector
			ConfigMapKeyRef *corev1.ConfigMapKeySelector
		}
	}
	if err := json.Unmarshal(raw, &vars); err != nil {
		return err
	}
	for _, v := range vars {
		from := v.ValueFrom
		switch {
		case from == nil:
			c.Env = append(c.Env, corev1.EnvVar{Name: v.Name, Value: v.Value})
		case from.SecretKeyRef == nil && from.ConfigMapKeyRef == nil:
			c.Other = append(c.Other, "valueFrom of the variable "+v.Name)
		default:
			source := &corev1.EnvVarSource{SecretKeyRef: from.SecretKeyRef, ConfigMapKeyRef: from.ConfigMapKeyRef}
			c.Env = append(c.Env, corev1.EnvVar{Name: v.Name, ValueFrom: source})
		}
	}
	return nil
}

// eachField visits the non-empty fields of a JSON object, in the order of their names.
func eachField(path string, raw []byte, visit func(key string, value []byte) error) error {
	var fields rawFields
	if err := json.Unmarshal(raw, &fields); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		switch string(fields[key]) {
		case "null", "{}", "[]", `""`:
			continue
		}
		if err := visit(key, fields[key]); err != nil {
			return fmt.Errorf("%s.%s: %w", path, key, err)
		}
	}
	return nil
}

// quantity accepts only short exponents, because resource.ParseQuantity spends minutes on 1e-999999999.
var quantity = regexp.MustCompile(`^"?([0-9.]{1,20}([KMGTPE]i|[mkMGTPE]|[eE]\+?[0-9]{1,2})?)"?$`)

// ParseQuantity parses a resource amount that is given as a JSON value, in bounded time.
func ParseQuantity(raw []byte) (resource.Quantity, bool) {
	match := quantity.FindSubmatch(raw)
	if match == nil {
		return resource.Quantity{}, false
	}
	q, err := resource.ParseQuantity(string(match[1]))
	return q, err == nil && q.CmpInt64(1<<60) < 0
}

// MemoryLimit returns limits.memory of core resource requirements in bytes, or 0.
func MemoryLimit(resources *runtime.RawExtension) (int64, error) {
	if resources == nil {
		return 0, nil
	}
	var parsed struct{ Limits rawFields }
	if err := json.Unmarshal(resources.Raw, &parsed); err != nil {
		return 0, err
	}
	raw, ok := parsed.Limits["memory"]
	if !ok {
		return 0, nil
	}
	if q, ok := ParseQuantity(raw); ok {
		return q.Value(), nil
	}
	return 0, fmt.Errorf("limits.memory is %.40s; write a size such as 256Mi", raw)
}
