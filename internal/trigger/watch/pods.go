package watch

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/podnames"
)

// feedsBack reports whether an event about obj could be caused by the call for another event. That is true of the
// pods of pools, and of the pods of every function that a trigger on pods calls. A function that was sent the
// events of its own pods would be started again by the event that it had been stopped.
func feedsBack(obj *unstructured.Unstructured, triggers []*fissionv1.KubernetesWatchTrigger) bool {
	labels := obj.GetLabels()
	if _, instance := labels[kube.InstanceLabel]; !instance {
		return false
	}
	function := labels["functionName"]
	return function == "" || slices.ContainsFunc(triggers, func(t *fissionv1.KubernetesWatchTrigger) bool {
		return kindOf(t) == pods && t.Spec.FunctionReference.Name == function
	})
}

// redact removes from a pod the secrets that its agent shares with Tenon, which no function may read.
func redact(obj *unstructured.Unstructured) {
	unstructured.RemoveNestedField(obj.Object, "metadata", "annotations", "tenon.dev/seal")
	containers := mapsAt(obj.Object, "spec", "containers")
	initContainers := mapsAt(obj.Object, "spec", "initContainers")
	for _, container := range slices.Concat(containers, initContainers) {
		for _, variable := range mapsAt(container, "env") {
			if variable["name"] == podnames.AgentConfigVariable {
				delete(variable, "value")
			}
		}
		path, _, _ := unstructured.NestedString(container, "lifecycle", "preStop", "httpGet", "path")
		if strings.HasPrefix(path, "/drain/") {
			unstructured.RemoveNestedField(container, "lifecycle", "preStop", "httpGet", "path")
		}
	}
}

// mapsAt returns the maps in the list at path. They are not copies, so the caller can edit them.
func mapsAt(parent map[string]any, path ...string) (found []map[string]any) {
	value, _, _ := unstructured.NestedFieldNoCopy(parent, path...)
	items, _ := value.([]any)
	for _, item := range items {
		if fields, ok := item.(map[string]any); ok {
			found = append(found, fields)
		}
	}
	return found
}
