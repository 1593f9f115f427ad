// Package charts tests what Helm renders from the chart. What needs a cluster,
// such as an upgrade, is tested end to end.
package charts

import (
	"bytes"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/tenon-faas/tenon/test/testenv"
)

func roles() []string { return []string{"controller", "router", "console", "storage"} }

// manifests holds each object's YAML under "Kind/name".
type manifests map[string]string

func template(t *testing.T, values string, flags ...string) (string, error) {
	t.Helper()
	args := append([]string{"template", "tenon", "./tenon", "--namespace=fission", "--kube-version=1.30.0", "--values=-"}, flags...)
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "helm"), args...)
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(values), &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("helm: %w: %s", err, &stderr)
	}
	return string(out), nil
}

func render(t *testing.T, values string) manifests {
	t.Helper()
	out, err := template(t, values)
	testenv.Must(t, err)
	all := manifests{}
	for document := range strings.SplitSeq(out, "\n---\n") {
		var object metav1.PartialObjectMetadata
		testenv.Must(t, yaml.Unmarshal([]byte(document), &object))
		if object.Kind != "" {
			all[object.Kind+"/"+object.Name] = document
		}
	}
	if len(all) == 0 {
		t.Fatal("the chart renders nothing")
	}
	return all
}

// get decodes an object, and fails on a field that T does not have.
func get[T any](t *testing.T, all manifests, key string) T {
	t.Helper()
	document, ok := all[key]
	if !ok {
		t.Fatalf("the chart renders no %s", key)
	}
	var object T
	testenv.Must(t, yaml.UnmarshalStrict([]byte(document), &object))
	return object
}

func pod(t *testing.T, all manifests, role string) corev1.PodTemplateSpec {
	t.Helper()
	return get[appsv1.Deployment](t, all, "Deployment/tenon-"+role).Spec.Template
}
