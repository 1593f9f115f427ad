package apiserver

import (
	"context"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/tenon-faas/tenon/internal/app/serve/apiserver/memory"
)

// views are the kinds that show this process's state. They are read-only, and are kept in memory and not in etcd.
type views struct {
	pods     view[*corev1.Pod]
	services view[*corev1.Service]
	logs     PodLogs
}

func newViews(logs PodLogs) *views {
	v := &views{pods: newView(podKind()), services: newView(serviceKind()), logs: logs}
	v.services.objects.Add(storageService())
	return v
}

// readOnlyMessage returns the answer to a write of a view, which says what to do instead. isView is false for any
// other resource.
func readOnlyMessage(resource string) (message string, isView bool) {
	switch resource {
	case "pods":
		return "in tenon serve, Pods only show the instances, which are processes; " +
			"you can get, list and watch them, and read their logs. " +
			"To start or replace instances, change the Function", true
	case "services":
		return "tenon serve has no Services but the one that Fission's CLI looks up, which you can only read; " +
			"the addresses of the router and of storage are in the env file", true
	}
	return "", false
}

// guard stands in front of api. It serves pods' logs, and explains why a write or another subresource of a view is
// refused.
func (v *views) guard(api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		info, _ := request.RequestInfoFrom(r.Context())
		refusal, isView := readOnlyMessage(info.Resource)
		switch reads := r.Method == http.MethodGet; {
		case !isView || info.APIGroup != corev1.GroupName, reads && info.Subresource == "":
			api.ServeHTTP(w, r)
		case reads && info.Resource == "pods" && info.Subresource == logSubresource:
			v.serveLog(w, r, info.Namespace, info.Name)
		default:
			writeError(w, &apierrors.StatusError{ErrStatus: metav1.Status{
				Status: metav1.StatusFailure, Code: http.StatusMethodNotAllowed,
				Reason: metav1.StatusReasonMethodNotAllowed, Message: refusal,
			}})
		}
	})
}

func writeError(w http.ResponseWriter, err error) {
	status := responsewriters.ErrorToAPIStatus(err)
	responsewriters.WriteRawJSON(int(status.Code), status, w)
}

type viewed interface {
	object
	comparable
}

// view serves get, list and watch of objects in memory.
type view[T viewed] struct {
	table[T]
	kind    kind[T]
	objects *memory.Objects[T]
}

func newView[T viewed](k kind[T]) view[T] {
	return view[T]{table: k.columns, kind: k, objects: memory.New(k.empty)}
}

func (v view[T]) New() runtime.Object     { return v.kind.empty.DeepCopyObject() }
func (v view[T]) NewList() runtime.Object { return v.kind.emptyList.DeepCopyObject() }
func (v view[T]) GetSingularName() string { return v.kind.singular }
func (v view[T]) ShortNames() []string    { return v.kind.shortNames }
func (view[T]) NamespaceScoped() bool     { return true }
func (view[T]) Destroy()                  {}

func (v view[T]) Get(ctx context.Context, name string, _ *metav1.GetOptions) (runtime.Object, error) {
	obj, found := v.objects.Get(types.NamespacedName{Namespace: request.NamespaceValue(ctx), Name: name})
	if !found {
		return nil, apierrors.NewNotFound(corev1.Resource(v.kind.singular+"s"), name)
	}
	return obj, nil
}

// List returns all objects in one page, as the API allows a server to.
func (v view[T]) List(ctx context.Context, opts *internalversion.ListOptions) (runtime.Object, error) {
	found, version := v.objects.List(v.matcher(ctx, opts))
	if opts.ResourceVersionMatch == metav1.ResourceVersionMatchExact && opts.ResourceVersion != version {
		message := fmt.Sprintf("only the present resource version can be listed, which is %s", version)
		return nil, apierrors.NewResourceExpired(message)
	}
	items := make([]runtime.Object, len(found))
	for i, obj := range found {
		items[i] = obj
	}
	list := v.NewList()
	list.(metav1.ListInterface).SetResourceVersion(version)
	return list, meta.SetList(list, items)
}

func (v view[T]) Watch(ctx context.Context, opts *internalversion.ListOptions) (watch.Interface, error) {
	return v.objects.Watch(ctx, v.matcher(ctx, opts), memory.Start{
		ResourceVersion:     opts.ResourceVersion,
		SendInitialEvents:   opts.SendInitialEvents,
		AllowWatchBookmarks: opts.AllowWatchBookmarks,
	})
}

func (v view[T]) matcher(ctx context.Context, opts *internalversion.ListOptions) func(T) bool {
	namespace := request.NamespaceValue(ctx)
	return func(obj T) bool {
		return (namespace == "" || obj.GetNamespace() == namespace) &&
			(opts.LabelSelector == nil || opts.LabelSelector.Matches(labels.Set(obj.GetLabels()))) &&
			(opts.FieldSelector == nil || opts.FieldSelector.Matches(v.kind.selectable(obj)))
	}
}
