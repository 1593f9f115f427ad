package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
)

// chartNamespace holds the ServiceAccounts of the roles that the benchmark starts.
const chartNamespace = "tenon-bench"

// chart is the objects that Helm would install.
type chart []*unstructured.Unstructured

func renderChart(ctx context.Context, dir, values string) (chart, error) {
	helm := exec.CommandContext(ctx, "helm", "template", "tenon", dir,
		"--namespace", chartNamespace, "--set", "runtimes.forFissionImages=true")
	helm.Stderr = os.Stderr
	if values != "" {
		helm.Args = append(helm.Args, "--set-string", values)
	}
	text, err := helm.Output()
	if err != nil {
		return nil, fmt.Errorf("helm template %s: %w", dir, err)
	}
	var objects chart
	for documents := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(text), 4096); ; {
		obj := &unstructured.Unstructured{}
		if err := documents.Decode(&obj.Object); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		if obj.Object != nil {
			objects = append(objects, obj)
		}
	}
}

func (c chart) read(kind, name string, into any) error {
	for _, obj := range c {
		if obj.GetKind() == kind && obj.GetName() == name {
			return runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, into)
		}
	}
	return fmt.Errorf("the chart has no %s %s", kind, name)
}

// supportingObjects returns the objects that the roles need when they run as local processes, namespaces first.
func (c chart) supportingObjects() chart {
	own := &unstructured.Unstructured{}
	own.SetAPIVersion("v1")
	own.SetKind("Namespace")
	own.SetName(chartNamespace)
	namespaces := chart{own}
	var rest chart
	forPods := []string{"Deployment", "Service", "PersistentVolumeClaim", "PodDisruptionBudget", "Secret"}
	for _, obj := range c {
		if obj.GetKind() == "Namespace" {
			namespaces = append(namespaces, obj)
		} else if !slices.Contains(forPods, obj.GetKind()) {
			rest = append(rest, obj)
		}
	}
	return append(namespaces, rest...)
}

// install creates the supporting objects. It refuses a cluster that has another Tenon, because
// that one's roles and policies have the same names.
func (c chart) install(ctx context.Context, api client.Client) error {
	other := &unstructured.Unstructured{}
	other.SetAPIVersion("rbac.authorization.k8s.io/v1")
	other.SetKind("ClusterRole")
	if err := api.Get(ctx, client.ObjectKey{Name: rbac.TenantRole}, other); !apierrors.IsNotFound(err) {
		return cmp.Or(err,
			errors.New("the cluster has a Tenon, or what -keep has left of one; -roles needs a cluster to itself"))
	}
	for _, obj := range c.supportingObjects() {
		// An earlier installation may have left its CRDs.
		if err := client.IgnoreAlreadyExists(api.Create(ctx, obj.DeepCopy())); err != nil {
			return fmt.Errorf("create the %s %s: %w", obj.GetKind(), obj.GetName(), err)
		}
	}
	return nil
}

// uninstall deletes the supporting objects, except for the CRDs, as Helm does.
func (c chart) uninstall(ctx context.Context, api client.Client) (err error) {
	for _, obj := range slices.Backward(c.supportingObjects()) {
		if obj.GetKind() == "CustomResourceDefinition" {
			continue
		}
		err = errors.Join(err, await(ctx, obj.GetName()+" to go", 200*time.Millisecond, func() (bool, error) {
			err := api.Delete(ctx, obj)
			return err != nil || obj.GetKind() != "Namespace", client.IgnoreNotFound(err)
		}))
	}
	return err
}
