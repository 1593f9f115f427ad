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
	"github.com/tenon-faas/tenon/internal/console/versioning"
)

const (
	kindPackage      = "Package"
	kindSettings     = "FunctionSettings"
	kindFunction     = "Function"
	kindVersion      = "FunctionVersion"
	kindAlias        = "FunctionAlias"
	kindCanary       = "CanaryConfig"
	kindKey          = "APIKey"
	kindHTTPTrigger  = "HTTPTrigger"
	kindQueueTrigger = "MessageQueueTrigger"
)

func namespaceKind() schema.GroupVersionKind { return corev1.SchemeGroupVersion.WithKind("Namespace") }

// kinds returns the kinds that an export holds, each before the kinds that refer to it. FunctionSettings come before
// their Function, which would otherwise be public for a moment.
func kinds() []schema.GroupVersionKind {
	core := corev1.SchemeGroupVersion.WithKind
	fission := fissionv1.GroupVersion.WithKind
	tenon := tenonv1.GroupVersion.WithKind
	return []schema.GroupVersionKind{
		core("Secret"), core("ConfigMap"), fission("Environment"), fission(kindPackage),
		tenon(kindSettings), fission(kindFunction), fission(kindVersion), fission(kindAlias),
		fission(kindHTTPTrigger), fission("TimeTrigger"), fission("KubernetesWatchTrigger"), fission(kindQueueTrigger),
		fission(kindCanary), tenon(kindKey),
	}
}

func objectKey(obj *object) string { return obj.GetKind() + "/" + obj.GetName() }

func stringAt(fields map[string]any, path ...string) string {
	value, _, _ := unstructured.NestedString(fields, path...)
	return value
}

// exportable reports false for a Secret or ConfigMap that belongs to the cluster, and would be wrong in another.
func exportable(obj *object) bool {
	switch obj.GetKind() {
	case "Secret":
		kind := stringAt(obj.Object, "type")
		return kind != string(corev1.SecretTypeServiceAccountToken) && kind != "helm.sh/release.v1" &&
			obj.GetAnnotations()[corev1.ServiceAccountNameKey] == ""
	case "ConfigMap":
		caBundles := []string{"kube-root-ca.crt", "openshift-service-ca.crt", "istio-ca-root-cert"}
		return !slices.Contains(caBundles, obj.GetName())
	}
	return true
}

// portable returns an object without the fields that its API server added. It drops owner references too, because a
// cluster that does not know the owners' UIDs would garbage-collect the object.
func portable(obj *object) *object {
	bare := &object{Object: maps.Clone(obj.Object)}
	delete(bare.Object, "metadata")
	// The status of these kinds holds what Tenon cannot work out again.
	if !slices.Contains([]string{kindPackage, kindCanary, kindAlias}, obj.GetKind()) {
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

// equivalent reports whether have is what an import of want leads to. It ignores what Tenon writes afterwards: the
// status, a pinned Package version, a Function's UID, the time of a version's last use, and the result of a build that
// had not finished at the export.
func equivalent(have, want *object) bool {
	state := stringAt(want.Object, "status", "buildstatus")
	unbuilt := want.GetKind() == kindPackage && holdsCode(want, "source") &&
		(state == fissionv1.BuildPending || state == fissionv1.BuildRunning || !holdsCode(want, "deployment"))
	essence := func(obj *object) map[string]any {
		bare := portable(obj).DeepCopy()
		bind(bare, "any")
		if annotations := bare.GetAnnotations(); annotations[versioning.HeldAnnotation] != "" {
			delete(annotations, versioning.HeldAnnotation)
			bare.SetAnnotations(annotations)
		}
		fields := portable(bare).Object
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
	return stringAt(pkg.Object, "spec", field, "literal")+stringAt(pkg.Object, "spec", field, "url") != ""
}

// blobsOf returns the archives that an object names by URL. It reads the object untyped, so that an object which does
// not decode into its Go type still has its code exported.
func blobsOf(obj *object) (blobs []fissionv1.Blob) {
	for _, field := range []string{"source", "deployment"} {
		switch obj.GetKind() {
		case kindPackage:
			if stringAt(obj.Object, "spec", field, "literal") == "" {
				blobs = append(blobs, fissionv1.Blob{
					URL:    stringAt(obj.Object, "spec", field, "url"),
					SHA256: stringAt(obj.Object, "spec", field, "checksum", "sum"),
				})
			}
		case kindVersion:
			blobs = append(blobs, blobAt(obj.Object, "spec", "code", field))
		case kindSettings: // these have yet to be migrated
			revisions, _, _ := unstructured.NestedSlice(obj.Object, "spec", "revisions")
			for _, item := range revisions {
				revision, _ := item.(map[string]any)
				blobs = append(blobs, blobAt(revision, field))
			}
		}
	}
	return slices.DeleteFunc(blobs, func(blob fissionv1.Blob) bool { return blob.URL == "" })
}

func blobAt(fields map[string]any, path ...string) fissionv1.Blob {
	blob, _, _ := unstructured.NestedStringMap(fields, path...)
	return fissionv1.Blob{URL: blob["url"], SHA256: blob["sha256"]}
}
