package apiserver

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metatable "k8s.io/apimachinery/pkg/api/meta/table"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func eventKind() kind[*corev1.Event] {
	return kind[*corev1.Event]{
		name: "Event", singular: "event", shortNames: []string{"ev"},
		empty: &corev1.Event{}, emptyList: &corev1.EventList{},
		ttl:      60 * 60,
		validate: validateEvent,
		fields:   eventFields,
		columns: []column[*corev1.Event]{
			{"Last Seen", func(e *corev1.Event) any {
				return metatable.ConvertToHumanReadableDateType(cmp.Or(e.LastTimestamp, e.CreationTimestamp))
			}},
			{"Type", func(e *corev1.Event) any { return e.Type }},
			{"Reason", func(e *corev1.Event) any { return e.Reason }},
			{"Object", func(e *corev1.Event) any {
				return strings.ToLower(e.InvolvedObject.Kind) + "/" + e.InvolvedObject.Name
			}},
			{"Message", func(e *corev1.Event) any { return strings.Join(strings.Fields(e.Message), " ") }},
		},
	}
}

func validateEvent(e, _ *corev1.Event) field.ErrorList {
	if ns := e.InvolvedObject.Namespace; ns != "" && ns != e.Namespace {
		path := field.NewPath("involvedObject", "namespace")
		return field.ErrorList{field.Invalid(path, ns, "does not match event.namespace")}
	}
	return nil
}

func eventFields(e *corev1.Event) fields.Set {
	return fields.Set{
		"involvedObject.kind":            e.InvolvedObject.Kind,
		"involvedObject.namespace":       e.InvolvedObject.Namespace,
		"involvedObject.name":            e.InvolvedObject.Name,
		"involvedObject.uid":             string(e.InvolvedObject.UID),
		"involvedObject.apiVersion":      e.InvolvedObject.APIVersion,
		"involvedObject.resourceVersion": e.InvolvedObject.ResourceVersion,
		"involvedObject.fieldPath":       e.InvolvedObject.FieldPath,
		"reason":                         e.Reason,
		"reportingComponent":             e.ReportingController,
		"source":                         e.Source.Component,
		"type":                           e.Type,
	}
}
