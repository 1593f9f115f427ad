package workload

import (
	"context"
	"errors"
	"net/http"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/executor/podmeta"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/faults/history"
)

// read fetches a function's code, from storage if need be, and records which version it is.
func (dr *driver) read(ctx context.Context, name string) (history.Reading, error) {
	ctx, cancel := context.WithTimeout(ctx, kubeTimeout)
	defer cancel()
	r := history.Reading{Stamp: history.Stamp{Function: dr.function(name)}}
	began := dr.w.Now()
	var fn fissionv1.Function
	var stored fissionv1.Archive
	err := dr.w.target.Kube.Get(ctx, client.ObjectKey{Namespace: dr.tenant.Namespace, Name: name}, &fn)
	if err == nil {
		stored, err = dr.w.archiveOf(ctx, &fn)
	}
	// An API server that is starting can answer 404 for a kind that it does not know yet.
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if ok && apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(status) {
		err = nil
	} else if err == nil {
		code := answer{http.StatusOK, stored.Literal}
		if id, stored := blobs.ID(stored.URL); stored {
			code = dr.w.send(ctx, http.MethodGet, dr.w.target.Storage+"?id="+id, nil)
		}
		r.Version = dr.w.versionOf(r.Function, code.body)
		if code.status == http.StatusNotFound {
			r.Corruption = "its archive is gone"
		} else if err = code.want(http.StatusOK); err == nil && r.Version == 0 {
			r.Corruption = "its code is none that was deployed"
		}
	}
	r.Span = dr.w.Since(began)
	if err == nil {
		dr.w.Write(func(h *history.History) { h.Readings = append(h.Readings, r) })
	}
	return r, err
}

// archiveOf returns the code of a function's published version, or else that of its Package.
func (w *Workload) archiveOf(ctx context.Context, fn *fissionv1.Function) (fissionv1.Archive, error) {
	if name := fn.Annotations[tenonv1.VersionAnnotation]; name != "" {
		var version fissionv1.FunctionVersion
		if err := w.target.Kube.Get(ctx, client.ObjectKey{Namespace: fn.Namespace, Name: name}, &version); err != nil {
			return fissionv1.Archive{}, err
		}
		return version.Spec.Code.Deployment.Archive(), nil
	}
	var pkg fissionv1.Package
	key := client.ObjectKey{Namespace: fn.Namespace, Name: fn.Spec.Package.PackageRef.Name}
	err := w.target.Kube.Get(ctx, key, &pkg)
	return pkg.Spec.Deployment, err
}

// ReadAndCallAll reads each function that the remaining tenants have had, and calls it at each router. Call it after
// Stop.
func (w *Workload) ReadAndCallAll(ctx context.Context, routers []string) error {
	for _, dr := range w.drivers {
		if dr.tenant.Deleted != 0 {
			continue
		}
		if err := dr.checkPhase(ctx, tenant.Active); err != nil {
			return err
		}
		for name := range dr.exists {
			if _, err := dr.read(ctx, name); err != nil {
				return err
			}
			for _, router := range routers {
				dr.callAt(ctx, router, name)
			}
		}
	}
	return nil
}

// Unlabel removes the tenant label from every namespace. The namespaces stay, so that any cleanup in them is Tenon's.
// Call it after Stop.
func (w *Workload) Unlabel(ctx context.Context) (err error) {
	for _, dr := range w.drivers {
		err = errors.Join(err, dr.label(ctx, "null"))
	}
	return err
}

// ListObjects lists the objects in the workload's namespaces.
func (w *Workload) ListObjects(ctx context.Context) (objects []history.Object, err error) {
	lists := []client.ObjectList{
		&corev1.NamespaceList{}, &fissionv1.FunctionList{}, &fissionv1.FunctionVersionList{}, &fissionv1.PackageList{},
		&fissionv1.HTTPTriggerList{}, &tenonv1.FunctionSettingsList{}, &corev1.PodList{},
	}
	if w.target.Provisions {
		lists = append(lists, &networkingv1.NetworkPolicyList{},
			&rbacv1.RoleBindingList{}, &corev1.ResourceQuotaList{}, &corev1.LimitRangeList{})
	}
	namespaces := w.Namespaces()
	for _, list := range lists {
		err = errors.Join(err, w.target.Kube.List(ctx, list))
		err = errors.Join(err, meta.EachListItem(list, func(item runtime.Object) error {
			if o := describe(item.(client.Object)); slices.Contains(namespaces, o.Namespace) {
				objects = append(objects, o)
			}
			return nil
		}))
	}
	return objects, err
}

func describe(obj client.Object) history.Object {
	annotations := obj.GetAnnotations()
	o := history.Object{
		Kind:       reflect.TypeOf(obj).Elem().Name(),
		Namespace:  obj.GetNamespace(),
		Name:       obj.GetName(),
		For:        obj.GetLabels()["tenon.dev/function"],
		Unfinished: annotations["tenon.dev/creating"] != "" || annotations["tenon.dev/deleting"] != "",
	}
	switch obj := obj.(type) {
	case *corev1.Namespace:
		if obj.Labels[tenant.Label] == "true" {
			o.Kind, o.Namespace = history.KindTenant, obj.Name
		}
	case *fissionv1.Function:
		o.Runs = string(obj.UID) + " " + obj.Status.Revision
		o.Package = obj.Spec.Package.PackageRef.Name
	case *fissionv1.FunctionVersion:
		o.For = obj.Spec.FunctionName
	case *corev1.Pod:
		o.For = obj.Labels["functionName"]
		o.Runs = obj.Labels["functionUid"] + " " + obj.Labels[podmeta.RevisionLabel]
	}
	return o
}
