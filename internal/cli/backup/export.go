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

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/cli"
	"github.com/tenon-faas/tenon/internal/cli/connect"
	"github.com/tenon-faas/tenon/internal/console/records"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const (
	// maxParallel is how many tenants are read or written concurrently.
	maxParallel = 8
	// maxReads is how often an export reads a tenant, while it looks for a moment in which no function changes.
	maxReads = 5
)

// Archives is the operator's API of Tenon's storage.
type Archives interface {
	Sum(ctx context.Context, id string) (string, error)
	Open(ctx context.Context, id string) (io.ReadCloser, error)
	Restore(ctx context.Context, id, sum string, content io.Reader) error
}

// installation is the Tenon that is exported from or imported into, with a printer for progress and warnings.
type installation struct {
	client   client.Client
	archives Archives
	records  records.Client
	// skipRecords leaves out what JetStream holds: usage, the audit trail and stored calls.
	skipRecords bool
	// printf must be safe for concurrent use.
	printf cli.Printf
}

// export writes the named tenants, or all tenants if names is empty. It returns the manifest that it wrote.
func (inst installation) export(ctx context.Context, to io.Writer, names []string) (*manifest, error) {
	namespaces, err := inst.tenants(ctx, names)
	if err != nil {
		return nil, err
	}
	w := newWriter(to)
	group, reading := errgroup.WithContext(ctx)
	group.SetLimit(maxParallel)
	for _, ns := range namespaces {
		group.Go(func() error {
			if err := inst.exportTenant(reading, w, ns); err != nil {
				return fmt.Errorf("%s: %w", ns.Name, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if !inst.skipRecords {
		if err := inst.exportRecords(ctx, w, len(names) == 0); err != nil {
			return nil, err
		}
	}
	return &w.manifest, w.close()
}

// tenants returns the Namespaces to export. With no names it includes former tenants, because taking the label off is
// one way to suspend a tenant.
func (inst installation) tenants(ctx context.Context, names []string) ([]*corev1.Namespace, error) {
	all, err := connect.All[*corev1.Namespace](ctx, inst.client, &corev1.NamespaceList{})
	if err != nil {
		return nil, err
	}
	all = slices.DeleteFunc(all, func(ns *corev1.Namespace) bool {
		if ns.DeletionTimestamp != nil || !canBeTenant(ns.Name) {
			return true
		}
		return len(names) == 0 && !hasBeenTenant(ns) || len(names) > 0 && !slices.Contains(names, ns.Name)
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

// hasBeenTenant reports whether ns is a tenant now, or was one before.
func hasBeenTenant(ns *corev1.Namespace) bool { return served(ns) || tenant.PhaseOf(ns) != "" }

func served(ns *corev1.Namespace) bool {
	phase := tenant.PhaseOf(ns)
	return ns.Labels[tenant.Label] == "true" || phase != "" && phase != tenant.Removed && phase != tenant.Deregistering
}

func (inst installation) exportTenant(ctx context.Context, w *writer, ns *corev1.Namespace) error {
	head := &object{}
	head.SetGroupVersionKind(namespaceKind())
	head.SetName(ns.Name)
	head.SetLabels(ns.Labels)
	annotations := maps.Clone(ns.Annotations)
	// An earlier import's annotations name UIDs that mean nothing elsewhere. The manifest carries what they say.
	maps.DeleteFunc(annotations, func(name, _ string) bool {
		return strings.HasPrefix(name, tenant.ImportedPrefix)
	})
	head.SetAnnotations(annotations)
	objects, err := inst.snapshot(ctx, ns.Name)
	if err != nil {
		return err
	}
	objects = withoutLeftovers(objects)
	e := tenantEntry{Name: ns.Name, UID: ns.UID, CreatedAt: ns.CreationTimestamp.UTC(), Served: served(ns)}
	e.Claims = claimsOf(ns, objects)
	e.Consumers = consumersOf(ns, objects)
	if e.Archives, err = inst.archivesOf(ctx, objects); err != nil {
		return err
	}
	objects = slices.Insert(objects, 0, head)
	for i, obj := range objects {
		objects[i] = portable(obj)
	}
	return w.add(e, objects, func(id string) (io.ReadCloser, error) { return inst.archives.Open(ctx, id) })
}

// snapshot reads a consistent set of a tenant's objects. An update writes a Package, then the Function, and then
// deletes the old Package. So snapshot reads the Functions twice, and starts again if they changed in between.
func (inst installation) snapshot(ctx context.Context, namespace string) (objects []*object, err error) {
	functions := []schema.GroupVersionKind{fissionv1.GroupVersion.WithKind(kindFunction)}
	for range maxReads {
		before, err := inst.list(ctx, namespace, functions)
		if err != nil {
			return nil, err
		}
		objects, err = inst.list(ctx, namespace, kinds())
		if err != nil || slices.Equal(functionVersions(before), functionVersions(objects)) {
			return objects, err
		}
	}
	inst.printf("%s: warning: its functions changed each time it was read, "+
		"so one that was being deployed may lack its code", namespace)
	return objects, nil
}

func functionVersions(objects []*object) (all []string) {
	for _, obj := range objects {
		if obj.GetKind() == kindFunction {
			all = append(all, fmt.Sprint(obj.GetUID(), obj.GetGeneration()))
		}
	}
	return all
}

func (inst installation) list(
	ctx context.Context, namespace string, kinds []schema.GroupVersionKind,
) (objects []*object, err error) {
	for _, kind := range kinds {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
		err := connect.Each(ctx, inst.client, list, func(obj *object) {
			if obj.GetDeletionTimestamp() == nil && exportable(obj) {
				objects = append(objects, obj)
			}
		}, client.InNamespace(namespace))
		if err != nil {
			return nil, err
		}
	}
	return objects, nil
}

// archivesOf returns the SHA-256 of each stored archive that the objects have a right to, by the archive's id.
func (inst installation) archivesOf(ctx context.Context, objects []*object) (map[string]string, error) {
	sums := map[string]string{}
	for _, obj := range objects {
		for _, blob := range blobsOf(obj) {
			id, stored := blobs.IDIn(obj.GetNamespace(), blob.URL)
			if !stored {
				continue
			}
			_, needsSum := blobs.ID(blob.URL)
			switch sum, err := inst.archives.Sum(ctx, id); {
			case errors.Is(err, blobs.ErrNotFound):
				inst.printf("%s: warning: %s names an archive that Tenon's storage does not have",
					obj.GetNamespace(), objectKey(obj))
			case err != nil:
				return nil, err
			case needsSum && !strings.EqualFold(sum, blob.SHA256): // it may be another tenant's
				inst.printf("%s: warning: %s names an archive without its checksum, so that is left out",
					obj.GetNamespace(), objectKey(obj))
			default:
				sums[id] = sum
			}
		}
	}
	return sums, nil
}
