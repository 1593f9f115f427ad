package kube

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/dynamic"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
)

// Conn is a process's connection to the Kubernetes API: a client, a recorder of Events, and the watches that have
// been added to it with [Watch].
type Conn struct {
	// Client reads from the API server, never from the caches.
	Client client.WithWatch

	config      *rest.Config
	http        *http.Client
	informers   []cache.SharedIndexInformer
	handlers    []cache.ResourceEventHandlerRegistration
	core        coreclient.CoreV1Interface
	broadcaster record.EventBroadcaster
	recorder    record.EventRecorder
}

// Connect returns a connection with no watch. It sends no request until it runs or its client is used.
func Connect(config *rest.Config) (*Conn, error) {
	config = rest.CopyConfig(config)
	config.UserAgent = "tenon"
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	api, err := NewClient(config)
	if err != nil {
		return nil, err
	}
	core, err := coreclient.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	// The default filter would drop a tenant's Events after its 25th label change.
	filter := record.CorrelatorOptions{BurstSize: 100, QPS: 1}
	broadcaster := record.NewBroadcaster(record.WithCorrelatorOptions(filter))
	return &Conn{
		Client: api, config: config, http: httpClient, core: core, broadcaster: broadcaster,
		recorder: broadcaster.NewRecorder(api.Scheme(), corev1.EventSource{Component: "tenon"}),
	}, nil
}

// restFor returns the client and the resource of a kind that NewClient knows.
func (c *Conn) restFor(example client.Object) (*rest.RESTClient, string) {
	kind, err := c.Client.GroupVersionKindFor(example)
	utilruntime.Must(err)
	config := *c.config
	config.APIPath = "/apis"
	config.GroupVersion = new(kind.GroupVersion())
	if kind.Group == corev1.GroupName {
		config.APIPath = "/api"
	}
	if kind.Group != fissionv1.GroupVersion.Group && kind.Group != tenonv1.GroupVersion.Group {
		config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	}
	config.NegotiatedSerializer = serializer.NewCodecFactory(c.Client.Scheme()).WithoutConversion()
	from, err := rest.RESTClientForConfigAndClient(&config, c.http)
	utilruntime.Must(err) // the same config has made other clients
	resource, _ := resourceOf(kind)
	return from, resource.Resource
}

// Unshared returns a client that gives each watch a connection of its own, for readers that may stall. On the shared
// connection HTTP/2 would buffer megabytes for each such watch, and in the end hold up the caches.
func (c *Conn) Unshared() dynamic.Interface {
	config := rest.CopyConfig(c.config)
	config.NextProtos = []string{"http/1.1"}
	return dynamic.NewForConfigOrDie(config) // the same config has made other clients
}

// Run keeps the caches current and sends Events, until ctx ends.
func (c *Conn) Run(ctx context.Context) {
	c.broadcaster.StartRecordingToSink(&coreclient.EventSinkImpl{Interface: c.core.Events("")})
	defer c.broadcaster.Shutdown()
	var wg sync.WaitGroup
	for _, informer := range c.informers {
		wg.Go(func() { informer.RunWithContext(ctx) })
	}
	wg.Wait()
}

// WaitForSync returns once every cache holds a complete list, and the functions given to [Store.OnChange] have been
// called for all of it.
func (c *Conn) WaitForSync(ctx context.Context) error {
	for _, informer := range c.informers {
		if err := lifecycle.Await(ctx, informer.HasSyncedChecker().Done()); err != nil {
			return err
		}
	}
	for _, handler := range c.handlers {
		if err := lifecycle.Await(ctx, handler.HasSyncedChecker().Done()); err != nil {
			return err
		}
	}
	return nil
}

// NewClient returns a client that needs no discovery, for the groups of kinds that Tenon uses.
func NewClient(config *rest.Config) (client.WithWatch, error) {
	scheme := runtime.NewScheme()
	err := errors.Join(
		corev1.AddToScheme(scheme), rbacv1.AddToScheme(scheme), networkingv1.AddToScheme(scheme),
		appsv1.AddToScheme(scheme), autoscalingv1.AddToScheme(scheme),
		fissionv1.AddToScheme(scheme), tenonv1.AddToScheme(scheme))
	if err != nil {
		return nil, err
	}
	mapper := meta.NewDefaultRESTMapper(nil)
	clusterScoped := []string{"Namespace", "Node", "PersistentVolume", "ClusterRole", "ClusterRoleBinding"}
	for gvk := range scheme.AllKnownTypes() {
		scope := meta.RESTScopeNamespace
		if slices.Contains(clusterScoped, gvk.Kind) {
			scope = meta.RESTScopeRoot
		}
		plural, singular := resourceOf(gvk)
		mapper.AddSpecific(gvk, plural, singular, scope)
	}
	return client.NewWithWatch(config, client.Options{Scheme: scheme, Mapper: mapper})
}

// resourceOf returns the names of a kind's resource. Two of Tenon's kinds have plurals that the library gets wrong.
func resourceOf(kind schema.GroupVersionKind) (plural, singular schema.GroupVersionResource) {
	plural, singular = meta.UnsafeGuessKindToResource(kind)
	switch kind.Kind {
	case "FunctionSettings":
		plural = singular
	case "APIKey":
		plural.Resource = "apikeys"
	}
	return plural, singular
}
