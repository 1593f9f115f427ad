package watch

import (
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
)

// kind is a type that can be watched. Its name is sent to the function in a header.
type kind struct{ name, group string }

var (
	pods  = kind{name: "Pod"}
	kinds = []kind{pods, {name: "Service"}, {name: "ReplicationController"}, {name: "Job", group: "batch"}}
)

// kindOf returns the kind that a trigger watches, or the zero kind if that type cannot be watched.
func kindOf(trigger *fissionv1.KubernetesWatchTrigger) kind {
	for _, k := range kinds {
		if strings.EqualFold(k.name, trigger.Spec.Type) {
			return k
		}
	}
	return kind{}
}

func (k kind) resource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: k.group, Version: "v1", Resource: strings.ToLower(k.name) + "s"}
}
