package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/cli/connect"
	"github.com/tenon-faas/tenon/internal/console/records"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const (
	// atOnce is how many tenants are read or written side by side.
	atOnce = 8
	// maxReads is how often a tenant is read, in search of a moment in which no function changes.
	maxReads = 5
)

// Archives is storage, as the operator has it.
type Archives interface {
	Sum(ctx context.Context, id string) (string, error)
	Open(ctx context.Context, id string) (io.ReadCloser, error)
	Restore(ctx context.Context, id, sum string, content io.Reader) error
}

// site is an installation, and the way to the operator's eyes.
type site struct {
	client   client.Client
	archives Archives
	records  records.Client
	// skipRecords leaves out what the streams hold.
	skipRecords bool
	// say must be safe for concurrent use.
	say func(format string, args ...any)
}

// export writes the tenants with these names, or all for none, and returns what it wrote.
func (s site) export(ctx context.Context, to io.Writer, names []string) (*manifest, error) {
	namespaces, err := s.tenants(ctx, names)
	if err != nil {
		return nil, err
	}
	w := newWriter(to)
	group, reading := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for _, ns := range namespaces {
		group.Go(func() error {
			if err := s.exportTenant(reading, w, ns); err != nil {
				return fmt.Errorf("%s: %w", ns.Name, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if !s.skipRecords {
		if err := s.exportRecords(ctx, w, len(names) == 0); err != nil {
			return nil, err
		}
	}
	return &w.manifest, w.close()
}

// tenants counts former ones too, since taking the label off is a way to suspend one.
func (s site) tenants(ctx context.Context, names []string) ([]*corev1.Namespace, error) {
	all, err := connect.All[*corev1.Namespace](ctx, s.client, &corev1.NamespaceList{})
	if err != nil {
		return nil, err
	}
	all = slices.DeleteFunc(all, func(ns *corev1.Namespace) bool {
		if ns.DeletionTimestamp != nil || !canBeTenant(ns.Name) {
			return true
		}
		return len(names) == 0 && !known(ns) || len(names) > 0 && !slices.Contains(names, ns.Name)
	})
	for _, name := range names {
		if !slices.ContainsFunc(all, func(ns *corev1.Namespace) bool { return ns.Name == name }) {
			return nil, fmt.Errorf("there is no tenant %q; tenon tenants lists them", name)
		}
	}
	if len(all) == 0 {
		return nil, errors.New("there is no tenant; check --kubeconfig and --context")
	}
	return all, nil
}

// known reports whether ns is a tenant, or has been one.
func known(ns *corev1.Namespace) bool { return served(ns) || tenant.PhaseOf(ns) != "" }

func served(ns *corev1.Namespace) bool {
	phase := tenant.PhaseOf(ns)
	return ns.Labels[tenant.Label] == "true" || phase != "" && phase != tenant.Removed && phase != tenant.Deregistering
}

func (s site) exportTenant(ctx context.Context, w *writer, ns *corev1.Namespace) error {
	head := &object{}
	head.SetGroupVersionKind(namespaceKind())
	head.SetName(ns.Name)
	head.SetLabels(ns.Labels)
	annotations := maps.Clone(ns.Annotations)
	maps.DeleteFunc(annotations, func(name, _ string) bool { // they name UIDs, and the manifest has what they say
		return strings.HasPrefix(name, tenant.ImportedPrefix)
	})
	head.SetAnnotations(annotations)
	objects, err := s.snapshot(ctx, ns.Name)
	if err != nil {
		return err
	}
	e := entry{Name: ns.Name, UID: ns.UID, CreatedAt: ns.CreationTimestamp.UTC(), Served: served(ns)}
	e.Claims, e.Consumers = claimsOf(ns, objects), consumersOf(ns, objects)
	if e.Archives, err = s.archivesOf(ctx, objects); err != nil {
		return err
	}
	objects = slices.Insert(objects, 0, head)
	for i, obj := range objects {
		objects[i] = portable(obj)
	}
	return w.add(e, objects, func(id string) (io.ReadCloser, error) { return s.archives.Open(ctx, id) })
}

// snapshot reads a tenant's objects. An update writes a Package, then the Function, and then deletes
// the old Package. So the Functions are read before and after, and must not have changed.
func (s site) snapshot(ctx context.Context, namespace string) (objects []*object, err error) {
	functions := slices.DeleteFunc(kinds(), func(kind schema.GroupVersionKind) bool { return kind.Kind != kindFunction })
	for range maxReads {
		before, err := s.list(ctx, namespace, functions)
		if err != nil {
			return nil, err
		}
		if objects, err = s.list(ctx, namespace, kinds()); err != nil || slices.Equal(versions(before), versions(objects)) {
			return objects, err
		}
	}
	s.say("%s: warning: its functions changed each time it was read, so one that was being deployed may lack its code", namespace)
	return objects, nil
}

func versions(objects []*object) (all []string) {
	for _, obj := range objects {
		if obj.GetKind() == kindFunction {
			all = append(all, fmt.Sprint(obj.GetUID(), obj.GetGeneration()))
		}
	}
	return all
}

func (s site) list(ctx context.Context, namespace string, kinds []schema.GroupVersionKind) (objects []*object, err error) {
	for _, kind := range kinds {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
		err := connect.Each(ctx, s.client, list, func(obj *object) {
			if obj.GetDeletionTimestamp() == nil && carried(obj) {
				objects = append(objects, obj)
			}
		}, client.InNamespace(namespace))
		if err != nil {
			return nil, err
		}
	}
	return objects, nil
}

// archivesOf returns the sums of the stored archives that the objects have a right to.
func (s site) archivesOf(ctx context.Context, objects []*object) (map[string]string, error) {
	sums := map[string]string{}
	for _, obj := range objects {
		for _, blob := range blobsOf(obj) {
			id, stored := blobs.IDIn(obj.GetNamespace(), blob.URL)
			if !stored {
				continue
			}
			_, needsSum := blobs.ID(blob.URL)
			switch sum, err := s.archives.Sum(ctx, id); {
			case errors.Is(err, blobs.ErrNotFound):
				s.say("%s: warning: %s names an archive that Tenon's storage does not have", obj.GetNamespace(), describe(obj))
			case err != nil:
				return nil, err
			case needsSum && !strings.EqualFold(sum, blob.SHA256): // it may be another tenant's
				s.say("%s: warning: %s names an archive without its checksum, so that is left out", obj.GetNamespace(), describe(obj))
			default:
				sums[id] = sum
			}
		}
	}
	return sums, nil
}
