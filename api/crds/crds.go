// Package crds holds the CustomResourceDefinitions that `make generate` derives from the API types.
package crds

import (
	"embed"
	"encoding/json"
	"fmt"
	"reflect"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

//go:embed *.yaml
var files embed.FS

// All returns every definition.
func All() ([]*apiextensionsv1.CustomResourceDefinition, error) {
	entries, err := files.ReadDir(".")
	if err != nil {
		return nil, err
	}
	all := make([]*apiextensionsv1.CustomResourceDefinition, len(entries))
	for i, entry := range entries {
		data, err := files.ReadFile(entry.Name())
		if err != nil {
			return nil, err
		}
		if err := yaml.UnmarshalStrict(data, &all[i]); err != nil {
			return nil, fmt.Errorf("%s: %w", entry.Name(), err)
		}
	}
	return all, nil
}

// Same reports whether two definitions have the same spec. It compares decoded JSON, because a
// schema's defaults and enums are stored as raw bytes.
func Same(a, b *apiextensionsv1.CustomResourceDefinition) bool {
	var specs [2]any
	for i, crd := range []*apiextensionsv1.CustomResourceDefinition{a.DeepCopy(), b.DeepCopy()} {
		apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(crd)
		data, err := json.Marshal(crd.Spec)
		if err != nil || json.Unmarshal(data, &specs[i]) != nil {
			return false
		}
	}
	return reflect.DeepEqual(specs[0], specs[1])
}
