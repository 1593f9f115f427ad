// Package kube is a process's one connection to the Kubernetes API: a watch per
// kind for the whole cluster, a client, and a recorder of Events.
package kube

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

// Cluster holds the caches and the means to write.
type Cluster struct {
	// Client reads from the API server, never from the caches.
	Client client.WithWatch

	Namespaces    *Store[*corev1.Namespace]
	Functions     *Store[*fissionv1.Function]
	Settings      *Store[*tenonv1.FunctionSettings]
	Environments  *Store[*fissionv1.Environment]
	Packages      *Store[*fissionv1.Package]
	HTTPTriggers  *Store[*fissionv1.HTTPTrigger]
	TimeTriggers  *Store[*fissionv1.TimeTrigger]
	WatchTriggers *Store[*fissionv1.KubernetesWatchTrigger]
	QueueTriggers *Store[*fissionv1.MessageQueueTrigger]
	Canaries      *Store[*fissionv1.CanaryConfig]

	config      *rest.Config
	http        *http.Client
	informers   []cache.SharedIndexInformer
	handlers    []cache.ResourceEventHandlerRegistration
	core        coreclient.CoreV1Interface
	broadcaster record.EventBroadcaster
	recorder    record.EventRecorder
}

// NewClient returns a client for the core, RBAC, networking, Fission and Tenon kinds that needs no discovery.
func NewClient(config *rest.Config) (client.WithWatch, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), rbacv1.AddToScheme(scheme), networkingv1.AddToScheme(scheme), fissionv1.AddToScheme(scheme), tenonv1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	mapper := meta.NewDefaultRESTMapper(nil)
	for gvk := range scheme.AllKnownTypes() {
		scope := meta.RESTScopeNamespace
		if slices.Contains([]string{"Namespace", "Node", "PersistentVolume", "ClusterRole", "ClusterRoleBinding"}, gvk.Kind) {
			scope = meta.RESTScopeRoot
		}
		plural, singular := resourceOf(gvk)
		mapper.AddSpecific(gvk, plural, singular, scope)
	}
	return client.NewWithWatch(config, client.Options{Scheme: scheme, Mapper: mapper})
}

func resourceOf(kind schema.GroupVersionKind) (plural, singular schema.GroupVersionResource) {
	if plural, singular = meta.UnsafeGuessKindToResource(kind); kind.Kind == "FunctionSettings" {
		return singular, singular
	} else if kind.Kind == "APIKey" {
		plural.Resource = "apikeys"
	}
	return plural, singular
}

// New prepares the watches of every kind. Run starts them.
func New(config *rest.Config) (*Cluster, error) {
	c, err := NewForRouter(config)
	if err != nil {
		return nil, err
	}
	all := metav1.ListOptions{}
	c.Environments = Watch(c, &fissionv1.Environment{}, "", all)
	c.Packages = Watch(c, &fissionv1.Package{}, "", all)
	c.TimeTriggers = Watch(c, &fissionv1.TimeTrigger{}, "", all)
	c.WatchTriggers = Watch(c, &fissionv1.KubernetesWatchTrigger{}, "", all)
	c.QueueTriggers = Watch(c, &fissionv1.MessageQueueTrigger{}, "", all)
	c.Canaries = Watch(c, &fissionv1.CanaryConfig{}, "", all)
	return c, nil
}

// NewForRouter prepares only the watches that routes are made from.
func NewForRouter(config *rest.Config) (*Cluster, error) {
	c, err := Connect(config)
	if err != nil {
		return nil, err
	}
	all := metav1.ListOptions{}
	c.Namespaces = Watch(c, &corev1.Namespace{}, "", all)
	c.Functions = Watch(c, &fissionv1.Function{}, "", all)
	c.Settings = Watch(c, &tenonv1.FunctionSettings{}, "", all)
	c.HTTPTriggers = Watch(c, &fissionv1.HTTPTrigger{}, "", all)
	return c, nil
}

// Connect prepares no watch. The caller adds those that it needs.
func Connect(config *rest.Config) (*Cluster, error) {
	c := &Cluster{config: rest.CopyConfig(config)}
	c.config.UserAgent = "tenon"
	var err error
	if c.http, err = rest.HTTPClientFor(c.config); err != nil {
		return nil, err
	}
	if c.Client, err = NewClient(c.config); err != nil {
		return nil, err
	}
	if c.core, err = coreclient.NewForConfigAndClient(c.config, c.http); err != nil {
		return nil, err
	}
	// The default filter would drop a tenant's Events after its 25th label change.
	c.broadcaster = record.NewBroadcaster(record.WithCorrelatorOptions(record.CorrelatorOptions{BurstSize: 100, QPS: 1}))
	c.recorder = c.broadcaster.NewRecorder(c.Client.Scheme(), corev1.EventSource{Component: "tenon"})
	return c, nil
}

// restFor returns the client and the resource of a kind that NewClient knows.
func (c *Cluster) restFor(example client.Object) (*rest.RESTClient, string) {
	kind, err := c.Client.GroupVersionKindFor(example)
	utilruntime.Must(err)
	config := *c.config
	config.APIPath, config.GroupVersion = "/apis", new(kind.GroupVersion())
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

// Unshared returns a client that gives each watch a connection of its own, for readers that may stall.
// On the shared one, HTTP/2 would buffer megabytes for each, and in the end hold up the caches.
func (c *Cluster) Unshared() dynamic.Interface {
	config := rest.CopyConfig(c.config)
	config.NextProtos = []string{"http/1.1"}
	return dynamic.NewForConfigOrDie(config) // the same config has made other clients
}

// Run keeps the caches current and sends Events, until ctx ends.
func (c *Cluster) Run(ctx context.Context) {
	c.broadcaster.StartRecordingToSink(&coreclient.EventSinkImpl{Interface: c.core.Events("")})
	defer c.broadcaster.Shutdown()
	var wg sync.WaitGroup
	for _, informer := range c.informers {
		wg.Go(func() { informer.RunWithContext(ctx) })
	}
	wg.Wait()
}

// WaitForSync returns once every cache holds a complete list, and has told of it.
func (c *Cluster) WaitForSync(ctx context.Context) error {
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

// Conn is a connection with no watch yet.
type Conn = Cluster

// Routing is a connection with the watches that routes are made from.
type Routing = Cluster
