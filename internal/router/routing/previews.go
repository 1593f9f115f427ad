package routing

import (
	"cmp"
	"strings"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/call/route"
	"github.com/tenon-faas/tenon/internal/call/versions"
)

// A preview host is that of a stage or of a version. It has the routes of its function's host, with every call led to
// that stage or version. It is private, unless it is a stage's and the stage is public.

// previewIndex finds aliases and versions by the first label of their hosts.
type previewIndex struct {
	aliases  kube.Index[*fissionv1.FunctionAlias]
	versions kube.Index[*fissionv1.FunctionVersion]
}

func newPreviewIndex(cluster *kube.Routing) previewIndex {
	return previewIndex{
		aliases: kube.NewIndex(cluster.Aliases, "host", func(alias *fissionv1.FunctionAlias) []string {
			return []string{route.StageLabel(alias.Namespace, alias.Name)}
		}),
		versions: kube.NewIndex(cluster.Versions, "host", func(v *fissionv1.FunctionVersion) []string {
			return []string{route.VersionLabel(v.Namespace, v.Name)}
		}),
	}
}

// refAt returns what a preview host leads to, or the zero value.
func (i previewIndex) refAt(namespace, label string) versions.Ref {
	if found := i.aliases.Get(namespace, label); len(found) > 0 {
		return versions.Ref{Function: found[0].Spec.FunctionName, Alias: found[0].Name}
	}
	if found := i.versions.Get(namespace, label); len(found) > 0 {
		return versions.Ref{Function: found[0].Spec.FunctionName, Version: found[0].Name}
	}
	return versions.Ref{}
}

// IsPublicPreview reports whether a preview host serves callers with no credential.
func (t *Tables) IsPublicPreview(label string) bool {
	if !route.IsPreviewLabel(label) {
		return false
	}
	tables := t.tenants.Get(route.FunctionNamespace(label))
	if tables == nil {
		return false
	}
	for _, rt := range t.previewRoutes(tables, label) {
		if rt.Needs == 0 {
			return true
		}
	}
	return false
}

func (t *Tables) previewRoutes(tables *tenantTables, label string) route.Table {
	p := &tables.pointers
	if table := p.previews.Get(label); table != nil {
		return *table
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	namespace := route.FunctionNamespace(label)
	ref := t.previewIndex.refAt(namespace, label)
	objects := t.objects.Get(namespace, ref.Function)
	if objects.Function == nil {
		return nil
	}
	public := objects.Settings.StageOf(objects.Function, ref.Alias).Public
	var routes []*route.Route
	for _, rt := range tables.functionRoutes(route.FunctionLabel(namespace, ref.Function)) {
		preview := *rt
		preview.Targets = []route.Target{{Ref: ref, Weight: 1}}
		preview.BecamePrivate = nil
		preview.Needs = rt.Asks
		if !public {
			preview.Needs = cmp.Or(rt.Asks, route.AnyCredential)
		}
		routes = append(routes, &preview)
	}
	table := route.NewTable(routes)
	p.previews.Put(strings.Clone(label), &table)
	return table
}
