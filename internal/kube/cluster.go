// Package kube is a process's one connection to the Kubernetes API: a watch per
// kind for the whole cluster, a client, and a recorder of Events.
package kube

import (
	"context"
	"errors"
	"net/http"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
)

// Cluster holds the caches and the means to write.
type Cluster struct {
	// Client reads from the API server, never from the caches.
	Client client.WithWatch

	Namespaces    *Store[*corev1.Namespace]
	Functions     *Store[*fissionv1.Function]
	Environments  *Store[*fissionv1.Environment]
	Packages      *Store[*fissionv1.Package]
	HTTPTriggers  *Store[*fissionv1.HTTPTrigger]
	TimeTriggers  *Store[*fissionv1.TimeTrigger]
	WatchTriggers *Store[*fissionv1.KubernetesWatchTrigger]
	QueueTriggers *Store[*fissionv1.MessageQueueTrigger]
	Canaries      *Store[*fissionv1.CanaryConfig]

	informers   []cache.SharedIndexInformer
	core        coreclient.CoreV1Interface
	broadcaster record.EventBroadcaster
	recorder    record.EventRecorder
}

// NewClient returns a client for the core and Fission kinds that needs no discovery.
func NewClient(config *rest.Config) (client.WithWatch, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), fissionv1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	mapper := meta.NewDefaultRESTMapper(nil)
	for gvk := range scheme.AllKnownTypes() {
		if gvk.Kind == "Namespace" {
			mapper.Add(gvk, meta.RESTScopeRoot)
		} else {
			mapper.Add(gvk, meta.RESTScopeNamespace)
		}
	}
	return client.NewWithWatch(config, client.Options{Scheme: scheme, Mapper: mapper})
}

// New prepares the watches. Run starts them.
func New(config *rest.Config) (*Cluster, error) {
	config = rest.CopyConfig(config)
	config.UserAgent = "tenon"
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	c := &Cluster{}
	if c.Client, err = NewClient(config); err != nil {
		return nil, err
	}
	if c.core, err = coreclient.NewForConfigAndClient(config, httpClient); err != nil {
		return nil, err
	}
	fission, err := groupClient(*config, httpClient, fissionv1.GroupVersion, c.Client.Scheme())
	if err != nil {
		return nil, err
	}
	c.Namespaces = newStore(c, c.core.RESTClient(), "namespaces", &corev1.Namespace{})
	c.Functions = newStore(c, fission, "functions", &fissionv1.Function{})
	c.Environments = newStore(c, fission, "environments", &fissionv1.Environment{})
	c.Packages = newStore(c, fission, "packages", &fissionv1.Package{})
	c.HTTPTriggers = newStore(c, fission, "httptriggers", &fissionv1.HTTPTrigger{})
	c.TimeTriggers = newStore(c, fission, "timetriggers", &fissionv1.TimeTrigger{})
	c.WatchTriggers = newStore(c, fission, "kuberneteswatchtriggers", &fissionv1.KubernetesWatchTrigger{})
	c.QueueTriggers = newStore(c, fission, "messagequeuetriggers", &fissionv1.MessageQueueTrigger{})
	c.Canaries = newStore(c, fission, "canaryconfigs", &fissionv1.CanaryConfig{})

	// The default filter would drop a tenant's Events after its 25th label change.
	c.broadcaster = record.NewBroadcaster(record.WithCorrelatorOptions(record.CorrelatorOptions{BurstSize: 100, QPS: 1}))
	c.recorder = c.broadcaster.NewRecorder(c.Client.Scheme(), corev1.EventSource{Component: "tenon"})
	return c, nil
}

func groupClient(config rest.Config, httpClient *http.Client, gv schema.GroupVersion, scheme *runtime.Scheme) (*rest.RESTClient, error) {
	config.APIPath, config.GroupVersion = "/apis", &gv
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	return rest.RESTClientForConfigAndClient(&config, httpClient)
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

// WaitForSync returns once every cache holds a complete list.
func (c *Cluster) WaitForSync(ctx context.Context) error {
	for _, informer := range c.informers {
		select {
		case <-informer.HasSyncedChecker().Done():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
