package blobs

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
)

const (
	// objectPage is small, since a Package may hold 700 KB of literals.
	objectPage  = 50
	pageTimeout = time.Minute
	// consoleLabel is on the objects that the console has made.
	consoleLabel = "tenon.dev/function"
)

// ClusterNames implements [Names] with a cluster's Packages and FunctionVersions, and the FunctionSettings whose
// revisions have yet to be migrated.
type ClusterNames struct {
	// Client reads from the API server, and not from a cache.
	Client   client.Reader
	Packages *kube.Store[*fissionv1.Package]
	Settings *kube.Store[*tenonv1.FunctionSettings]
	Versions *kube.Store[*fissionv1.FunctionVersion]
}

// Current implements [Names]. It reads the objects untyped, so that one which cannot be decoded still keeps its
// archives.
func (n ClusterNames) Current(ctx context.Context) (map[string]bool, error) {
	packages := fissionv1.GroupVersion.WithKind("PackageList")
	settings := tenonv1.GroupVersion.WithKind("FunctionSettingsList")
	versions := fissionv1.GroupVersion.WithKind("FunctionVersionList")
	ids := map[string]bool{}
	// An archive moves from a Package or a revision to a version. The versions are listed last, so that an archive
	// which moves meanwhile is in at least one list. During an upgrade, a console of the earlier release moves archives
	// in both directions between Packages and revisions.
	for _, kind := range []schema.GroupVersionKind{settings, packages, settings, versions} {
		if err := n.collect(ctx, kind, ids); err != nil {
			return nil, fmt.Errorf("read the %s: %w", kind.Kind, err)
		}
	}
	return ids, nil
}

func (n ClusterNames) collect(ctx context.Context, kind schema.GroupVersionKind, ids map[string]bool) error {
	for next := ""; ; {
		var page unstructured.UnstructuredList
		page.SetGroupVersionKind(kind)
		asking, cancel := context.WithTimeout(ctx, pageTimeout)
		err := n.Client.List(asking, &page, client.Limit(objectPage), client.Continue(next))
		cancel()
		if err != nil {
			return err
		}
		for _, object := range page.Items {
			collectURLs(object.GetNamespace(), object.Object["spec"], ids)
		}
		next = page.GetContinue()
		if next == "" {
			return nil
		}
	}
}

// collectURLs adds the id in every field "url" below value.
func collectURLs(namespace string, value any, ids map[string]bool) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			collectURLs(namespace, item, ids)
		}
	case map[string]any:
		url, _ := value["url"].(string)
		if id, ok := IDIn(namespace, url); ok {
			ids[id] = true
		}
		for _, field := range value {
			collectURLs(namespace, field, ids)
		}
	}
}

// Cached implements [Names].
func (n ClusterNames) Cached() map[string]bool {
	var all []string
	for _, pkg := range n.Packages.All() {
		all = append(all, namedByPackage(pkg)...)
	}
	for _, settings := range n.Settings.All() {
		all = append(all, namedBySettings(settings)...)
	}
	for _, v := range n.Versions.All() {
		all = append(all, namedByVersion(v)...)
	}
	ids := make(map[string]bool, len(all))
	for _, id := range all {
		ids[id] = true
	}
	return ids
}

// OnChange implements [Names].
func (n ClusterNames) OnChange(changed func(ids []string, readable bool)) {
	n.Packages.OnChange(func(namespace, name string) {
		if pkg := n.Packages.Get(namespace, name); pkg != nil {
			changed(namedByPackage(pkg), pkg.Readable())
		}
	})
	n.Settings.OnChange(func(namespace, name string) {
		if settings := n.Settings.Get(namespace, name); settings != nil {
			changed(namedBySettings(settings), settings.Readable())
		}
	})
	n.Versions.OnChange(func(namespace, name string) {
		if v := n.Versions.Get(namespace, name); v != nil {
			changed(namedByVersion(v), v.Readable())
		}
	})
}

// OnHolding implements [Names].
func (n ClusterNames) OnHolding(changed func(Holding)) {
	n.Packages.OnChange(func(namespace, name string) {
		h := Holding{Namespace: namespace, Object: "packages/" + name}
		if pkg := n.Packages.Get(namespace, name); pkg != nil {
			h.IDs, h.Managed = namedByPackage(pkg), pkg.Labels[consoleLabel] != ""
			h.Inline = int64(pkg.Spec.Source.LiteralSize() + pkg.Spec.Deployment.LiteralSize())
		}
		changed(h)
	})
	n.Settings.OnChange(func(namespace, name string) {
		h := Holding{Namespace: namespace, Object: "functionsettings/" + name}
		if settings := n.Settings.Get(namespace, name); settings != nil {
			h.IDs, h.Managed = namedBySettings(settings), settings.Labels[consoleLabel] != ""
		}
		changed(h)
	})
	n.Versions.OnChange(func(namespace, name string) {
		h := Holding{Namespace: namespace, Object: "functionversions/" + name}
		if v := n.Versions.Get(namespace, name); v != nil {
			h.IDs, h.Managed = namedByVersion(v), v.Labels[consoleLabel] != ""
		}
		changed(h)
	})
}

func namedByVersion(v *fissionv1.FunctionVersion) []string {
	return idsOf(v.Namespace, v.Spec.Code.Blobs())
}

func namedByPackage(pkg *fissionv1.Package) []string {
	return idsOf(pkg.Namespace, []fissionv1.Blob{{URL: pkg.Spec.Source.URL}, {URL: pkg.Spec.Deployment.URL}})
}

func namedBySettings(settings *tenonv1.FunctionSettings) (ids []string) {
	for _, revision := range settings.Spec.Revisions {
		ids = append(ids, idsOf(settings.Namespace, revision.Blobs())...)
	}
	return ids
}

func idsOf(namespace string, archives []fissionv1.Blob) (ids []string) {
	for _, blob := range archives {
		if id, ok := IDIn(namespace, blob.URL); ok {
			ids = append(ids, id)
		}
	}
	return ids
}
