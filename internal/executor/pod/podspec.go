package pod

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
)

// draft gathers what a user's objects ask of a pod with one container.
type draft struct {
	pod, container object
	errs           []error
}

// podSpecOf returns the podspec that an environment and a function ask for, or an error that names every field that is
// not allowed. One of the two may be nil.
func podSpecOf(env *fissionv1.Environment, fn *fissionv1.Function) (corev1.PodSpec, error) {
	d := &draft{pod: object{}, container: object{}}
	if env != nil {
		d.container["image"] = env.Spec.Runtime.Image
		d.addResources(env.Spec.Resources)
		merge(d.container, d.check(containerRule(), "spec.runtime.container", env.Spec.Runtime.Container))
		d.addPod("spec.runtime.podspec", env.Spec.Runtime.PodSpec, env.Name)
	} else {
		d.addPod("spec.podspec", fn.Spec.PodSpec, "")
	}
	if fn != nil && fn.Spec.Executor() != fissionv1.ExecutorPool {
		d.addResources(fn.Spec.Resources)
	}
	return d.spec()
}

// builderSpecOf is podSpecOf for an environment's builder.
func builderSpecOf(builder fissionv1.Builder) (corev1.PodSpec, error) {
	d := &draft{pod: object{}, container: object{"image": builder.Image}}
	merge(d.container, d.check(containerRule(), "spec.builder.container", builder.Container))
	d.addPod("spec.builder.podspec", builder.PodSpec, builderContainer)
	return d.spec()
}

func (d *draft) spec() (corev1.PodSpec, error) {
	var spec corev1.PodSpec
	if err := errors.Join(d.errs...); err != nil {
		return spec, err
	}
	d.pod["containers"] = []any{d.container}
	data, err := json.Marshal(d.pod)
	if err == nil {
		err = json.Unmarshal(data, &spec)
	}
	if err != nil {
		return spec, fmt.Errorf("the podspec cannot be read: %w", err)
	}
	return spec, checkVolumes(&spec)
}

// check returns the part of raw that the rule allows, and collects the rule's error.
func (d *draft) check(r rule, path string, raw *runtime.RawExtension) object {
	var value any
	if raw == nil || json.Unmarshal(raw.Raw, &value) != nil || value == nil {
		return nil
	}
	checked, err := r(path, value)
	d.errs = append(d.errs, err)
	kept, _ := checked.(object)
	return kept
}

func (d *draft) addResources(raw *runtime.RawExtension) {
	if resources := d.check(resourcesRule(), "spec.resources", raw); len(resources) > 0 {
		merge(d.container, object{"resources": resources})
	}
}

// addPod merges a podspec into the draft. Its only container must have the given name. With "" the first container is
// taken, whatever its name.
func (d *draft) addPod(path string, raw *runtime.RawExtension, name string) {
	pod := d.check(podRule(), path, raw)
	containers, _ := pod["containers"].([]any)
	for i, item := range containers {
		container, _ := item.(object)
		if (name == "" && i == 0) || (name != "" && container["name"] == name) {
			merge(d.container, container)
		} else {
			d.errs = append(d.errs,
				fmt.Errorf("%s.containers[%d] is not allowed; a pod has one container, %s",
					path, i, cmp.Or(name, "the first")))
		}
	}
	delete(pod, "containers")
	merge(d.pod, pod)
}

// checkVolumes refuses a mount of any volume that the podspec does not declare. That keeps a user from mounting the
// volumes that Tenon adds, which the agent writes to.
func checkVolumes(spec *corev1.PodSpec) error {
	for _, mount := range spec.Containers[0].VolumeMounts {
		if !slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name }) {
			return fmt.Errorf("volumeMounts names the volume %q; add it to the podspec's volumes", mount.Name)
		}
	}
	return nil
}
