package apiserver

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver"
	crdlisters "k8s.io/apiextensions-apiserver/pkg/client/listers/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"

	"github.com/tenon-faas/tenon/internal/base/work"
)

// sweepWorkers is how many namespaces are emptied at once. etcd then commits several of their deletes with one sync of
// the disk.
const sweepWorkers = 16

// sweeper does the job of a cluster's namespace controller: it empties each terminating namespace, and then removes
// its finalizer.
type sweeper struct {
	core    coreclient.CoreV1Interface
	objects metadata.Interface
	crds    crdlisters.CustomResourceDefinitionLister
	gate    *namespaceGate
	log     *slog.Logger
}

func newSweeper(
	api *apiserver.CustomResourceDefinitions, core coreclient.CoreV1Interface, gate *namespaceGate, log *slog.Logger,
) (*sweeper, error) {
	objects, err := metadata.NewForConfig(api.GenericAPIServer.LoopbackClientConfig)
	crds := api.Informers.Apiextensions().V1().CustomResourceDefinitions().Lister()
	return &sweeper{core: core, objects: objects, crds: crds, gate: gate, log: log}, err
}

func (s *sweeper) run(ctx context.Context) {
	log := s.log.With("queue", "namespace deletion")
	queue := work.NewQueue(work.Options{Workers: sweepWorkers, MaxBackoff: 2 * time.Second, Log: log}, s.sweep)
	enqueue := func(obj any) { queue.Add(obj.(*corev1.Namespace).Name) }
	terminating := fields.OneTermEqualSelector("status.phase", string(corev1.NamespaceTerminating))
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(s.core.RESTClient(), "namespaces", "", terminating),
		ObjectType:    &corev1.Namespace{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc: enqueue, UpdateFunc: func(_, obj any) { enqueue(obj) },
		},
	})
	go informer.RunWithContext(ctx)
	queue.Run(ctx)
}

func (s *sweeper) sweep(ctx context.Context, name string) error {
	ns, err := s.core.Namespaces().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || (err == nil && ns.DeletionTimestamp == nil) {
		return nil
	}
	if err != nil {
		return err
	}
	if s.gate.busy(name) {
		return errors.New("a create is still under way")
	}
	resources, err := s.resources()
	if err != nil {
		return err
	}
	var errs []error
	for _, resource := range resources {
		errs = append(errs, s.empty(ctx, resource, name))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	isOurs := func(f corev1.FinalizerName) bool { return f == corev1.FinalizerKubernetes }
	ns.Spec.Finalizers = slices.DeleteFunc(ns.Spec.Finalizers, isOurs)
	_, err = s.core.Namespaces().Finalize(ctx, ns, metav1.UpdateOptions{})
	return err
}

// resources lists every namespaced resource, the operator's own definitions too.
func (s *sweeper) resources() ([]schema.GroupVersionResource, error) {
	crds, err := s.crds.List(labels.Everything())
	if err != nil {
		return nil, err
	}
	var all []schema.GroupVersionResource
	isServed := func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return v.Served }
	for _, crd := range crds {
		served := slices.IndexFunc(crd.Spec.Versions, isServed)
		established := apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established)
		if served >= 0 && established && crd.Spec.Scope == apiextensionsv1.NamespaceScoped {
			all = append(all, schema.GroupVersionResource{
				Group: crd.Spec.Group, Version: crd.Spec.Versions[served].Name, Resource: crd.Spec.Names.Plural,
			})
		}
	}
	for _, plural := range []string{"secrets", "configmaps", "events"} {
		all = append(all, corev1.SchemeGroupVersion.WithResource(plural))
	}
	return all, nil
}

// empty deletes a namespace's objects of one resource. It first counts their keys in etcd, since a namespace has
// nothing of most resources, and a list costs many times as much.
func (s *sweeper) empty(ctx context.Context, resource schema.GroupVersionResource, namespace string) error {
	count := func() (int, error) {
		return countKeys(ctx, s.gate.quotas.etcd, keyPrefixOf(resource.GroupResource(), namespace))
	}
	if n, err := count(); err != nil || n == 0 {
		return err
	}
	objects := s.objects.Resource(resource).Namespace(namespace)
	if err := objects.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}); err != nil {
		return err
	}
	left, err := count()
	if left > 0 {
		return fmt.Errorf("%d %s wait for their finalizers", left, resource.Resource)
	}
	return err
}
