package watch

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/podnames"
)

// feedsBack reports whether an event of obj could be caused by the call for another. That goes
// for the pods of pools, and of every function that one of the triggers calls for pods. A
// function that heard of its own would be started again by the news that it had been stopped.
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

// redact takes out of a pod what is between its agent and Tenon, and what no function may read.
func redact(obj *unstructured.Unstructured) {
	unstructured.RemoveNestedField(obj.Object, "metadata", "annotations", "tenon.dev/seal")
	for _, container := range slices.Concat(mapsAt(obj.Object, "spec", "containers"), mapsAt(obj.Object, "spec", "initContainers")) {
		for _, variable := range mapsAt(container, "env") {
			if variable["name"] == podnames.AgentConfigVariable {
				delete(variable, "value")
			}
		}
		if path, _, _ := unstructured.NestedString(container, "lifecycle", "preStop", "httpGet", "path"); strings.HasPrefix(path, "/drain/") {
			unstructured.RemoveNestedField(container, "lifecycle", "preStop", "httpGet", "path")
		}
	}
}

// mapsAt returns the items of a list, and no copies of them.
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
