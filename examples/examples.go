// Package examples gives the binary the example that `tenon serve --example` deploys.
package examples

import (
	"embed"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

//go:embed hello/*.yaml
var hello embed.FS

// Hello returns the objects in hello/.
func Hello(scheme *runtime.Scheme) ([]client.Object, error) {
	entries, err := hello.ReadDir("hello")
	if err != nil {
		return nil, err
	}
	decoder := serializer.NewCodecFactory(scheme).UniversalDeserializer()
	var objects []client.Object
	for _, entry := range entries {
		data, err := hello.ReadFile("hello/" + entry.Name())
		if err != nil {
			return nil, err
		}
		obj, _, err := decoder.Decode(data, nil, nil)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", entry.Name(), err)
		}
		objects = append(objects, obj.(client.Object))
	}
	return objects, nil
}
