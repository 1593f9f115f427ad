package backup

import (
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
)

const (
	kindPackage      = "Package"
	kindSettings     = "FunctionSettings"
	kindFunction     = "Function"
	kindKey          = "APIKey"
	kindHTTPTrigger  = "HTTPTrigger"
	kindQueueTrigger = "MessageQueueTrigger"
)

func namespaceKind() schema.GroupVersionKind { return corev1.SchemeGroupVersion.WithKind("Namespace") }

// kinds returns those that a tenant has, each before those that refer to it. Settings
// come before their Function, which would otherwise be public for a moment.
func kinds() []schema.GroupVersionKind {
	core, fission, tenon := corev1.SchemeGroupVersion.WithKind, fissionv1.GroupVersion.WithKind, tenonv1.GroupVersion.WithKind
	return []schema.GroupVersionKind{
		core("Secret"), core("ConfigMap"), fission("Environment"), fission(kindPackage), tenon(kindSettings), fission(kindFunction),
		fission(kindHTTPTrigger), fission("TimeTrigger"), fission("KubernetesWatchTrigger"), fission(kindQueueTrigger),
		fission("CanaryConfig"), tenon(kindKey),
	}
}

func describe(obj *object) string { return obj.GetKind() + "/" + obj.GetName() }

func text(fields map[string]any, path ...string) string {
	value, _, _ := unstructured.NestedString(fields, path...)
	return value
}

// carried is false for what belongs to the cluster, and would be wrong in another.
func carried(obj *object) bool {
	switch obj.GetKind() {
	case "Secret":
		kind := text(obj.Object, "type")
		return kind != string(corev1.SecretTypeServiceAccountToken) && kind != "helm.sh/release.v1" && obj.GetAnnotations()[corev1.ServiceAccountNameKey] == ""
	case "ConfigMap":
		return !slices.Contains([]string{"kube-root-ca.crt", "openshift-service-ca.crt", "istio-ca-root-cert"}, obj.GetName())
	}
	return true
}

// portable returns an object without what one API server has added. Owners go too: where their
// UIDs are unknown, the object would be collected.
func portable(obj *object) *object {
	bare := &object{Object: maps.Clone(obj.Object)}
	delete(bare.Object, "metadata")
	if kind := obj.GetKind(); kind != kindPackage && kind != "CanaryConfig" { // theirs say what cannot be found out again
		delete(bare.Object, "status")
	}
	labels := obj.GetLabels()
	if obj.GroupVersionKind() == namespaceKind() {
		delete(bare.Object, "spec")
		delete(labels, corev1.LabelMetadataName)
	}
	bare.SetNamespace(obj.GetNamespace())
	bare.SetName(obj.GetName())
	if len(labels) > 0 {
		bare.SetLabels(labels)
	}
	if annotations := obj.GetAnnotations(); len(annotations) > 0 {
		bare.SetAnnotations(annotations)
	}
	return bare
}

// same reports whether have is what importing want leads to, once Tenon has done its part.
func same(have, want *object) bool {
	state := text(want.Object, "status", "buildstatus")
	unbuilt := want.GetKind() == kindPackage && holdsCode(want, "source") &&
		(state == fissionv1.BuildPending || state == fissionv1.BuildRunning || !holdsCode(want, "deployment"))
	essence := func(obj *object) map[string]any {
		fields := portable(obj).DeepCopy().Object
		delete(fields, "status")
		unstructured.RemoveNestedField(fields, "spec", "package", "packageref", "resourceversion")
		if unbuilt {
			unstructured.RemoveNestedField(fields, "spec", "deployment")
		}
		if fields["type"] == string(corev1.SecretTypeOpaque) {
			delete(fields, "type")
		}
		return fields
	}
	return reflect.DeepEqual(essence(have), essence(want))
}

func holdsCode(pkg *object, field string) bool {
	return text(pkg.Object, "spec", field, "literal")+text(pkg.Object, "spec", field, "url") != ""
}

// blobsOf returns the archives that an object names by URL. It reads the object untyped, so
// that one that Go cannot decode keeps its code.
func blobsOf(obj *object) (blobs []tenonv1.Blob) {
	for _, field := range []string{"source", "deployment"} {
		switch obj.GetKind() {
		case kindPackage:
			if text(obj.Object, "spec", field, "literal") == "" {
				blobs = append(blobs, tenonv1.Blob{URL: text(obj.Object, "spec", field, "url"), SHA256: text(obj.Object, "spec", field, "checksum", "sum")})
			}
		case kindSettings:
			revisions, _, _ := unstructured.NestedSlice(obj.Object, "spec", "revisions")
			for _, item := range revisions {
				revision, _ := item.(map[string]any)
				blobs = append(blobs, tenonv1.Blob{URL: text(revision, field, "url"), SHA256: text(revision, field, "sha256")})
			}
		}
	}
	return slices.DeleteFunc(blobs, func(blob tenonv1.Blob) bool { return blob.URL == "" })
}
