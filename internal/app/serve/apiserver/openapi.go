package apiserver

import (
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	generated "k8s.io/apiextensions-apiserver/pkg/generated/openapi"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

// openAPIDefinitions adds the core kinds to the definitions of the extensions
// server. No importable module ships them, so they are derived from the types.
func openAPIDefinitions(ref common.ReferenceCallback) map[string]common.OpenAPIDefinition {
	d := definer{definitions: generated.GetOpenAPIDefinitions(ref), ref: ref}
	// Nobody writes these, and their hundreds of types would slow every start.
	opaque := []model{corev1.PodSpec{}, corev1.PodStatus{}, corev1.ServiceSpec{}, corev1.ServiceStatus{}}
	for _, part := range opaque {
		schema := spec.MapProperty(nil).WithDescription("As in Kubernetes.")
		d.definitions[part.OpenAPIModelName()] = common.OpenAPIDefinition{Schema: *schema}
	}
	for _, object := range coreObjects() {
		d.define(reflect.TypeOf(object).Elem())
	}
	d.define(reflect.TypeFor[corev1.ObjectReference]())
	return d.definitions
}

// model is an API type that has a name in OpenAPI.
type model interface{ OpenAPIModelName() string }

// definer derives OpenAPI definitions from Go types.
type definer struct {
	definitions map[string]common.OpenAPIDefinition
	ref         common.ReferenceCallback
}

// define adds the struct type t if it is new, and returns its name.
func (d definer) define(t reflect.Type) string {
	name := reflect.New(t).Interface().(model).OpenAPIModelName()
	if _, ok := d.definitions[name]; !ok {
		var definition common.OpenAPIDefinition
		definition.Schema.Type = []string{"object"}
		d.addFields(&definition, t)
		d.definitions[name] = definition
	}
	return name
}

func (d definer) addFields(definition *common.OpenAPIDefinition, t reflect.Type) {
	var docs map[string]string
	if documented, ok := reflect.Zero(t).Interface().(interface{ SwaggerDoc() map[string]string }); ok {
		docs = documented.SwaggerDoc()
	}
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" {
			d.addFields(definition, field.Type)
			continue
		}
		property := d.schema(definition, field.Type)
		property.Description = docs[name]
		if key := field.Tag.Get("patchMergeKey"); key != "" {
			property.AddExtension("x-kubernetes-patch-merge-key", key)
			property.AddExtension("x-kubernetes-patch-strategy", field.Tag.Get("patchStrategy"))
			property.AddExtension("x-kubernetes-list-type", "map")
			property.AddExtension("x-kubernetes-list-map-keys", []any{key})
		}
		definition.Schema.SetProperty(name, *property)
	}
	definition.Schema.Description = docs[""]
}

func (d definer) schema(parent *common.OpenAPIDefinition, t reflect.Type) *spec.Schema {
	switch t.Kind() {
	case reflect.Pointer:
		return d.schema(parent, t.Elem())
	case reflect.Struct:
		name := d.define(t)
		parent.Dependencies = append(parent.Dependencies, name)
		return &spec.Schema{SchemaProps: spec.SchemaProps{Ref: d.ref(name)}}
	case reflect.Map:
		return spec.MapProperty(d.schema(parent, t.Elem()))
	case reflect.Slice:
		if t.Elem().Kind() == reflect.Uint8 {
			return spec.StrFmtProperty("byte")
		}
		return spec.ArrayProperty(d.schema(parent, t.Elem()))
	case reflect.Bool:
		return spec.BoolProperty()
	case reflect.Int32:
		return spec.Int32Property()
	case reflect.Int64:
		return spec.Int64Property()
	default:
		return spec.StringProperty()
	}
}
