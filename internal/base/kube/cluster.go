// Package kube is a process's one connection to the Kubernetes API: a cache of each kind that it watches, a client,
// and a recorder of Events.
//
// There is a type for each set of watches, so that a part cannot read a cache that its role does not have. [Conn]
// has none, [Routing] adds those of a router, and [Cluster] adds the rest, for the controllers. A role that needs
// other kinds adds them to a Conn with [Watch], and passes the stores on.
package kube

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
)

// Routing is a connection with the caches that routes are made from.
type Routing struct {
	*Conn
	Namespaces   *Store[*corev1.Namespace]
	Functions    *Store[*fissionv1.Function]
	Settings     *Store[*tenonv1.FunctionSettings]
	Versions     *Store[*fissionv1.FunctionVersion]
	Aliases      *Store[*fissionv1.FunctionAlias]
	HTTPTriggers *Store[*fissionv1.HTTPTrigger]
}

// Cluster is a connection with the caches of every kind that the controllers act on.
type Cluster struct {
	*Routing
	Environments  *Store[*fissionv1.Environment]
	Packages      *Store[*fissionv1.Package]
	TimeTriggers  *Store[*fissionv1.TimeTrigger]
	WatchTriggers *Store[*fissionv1.KubernetesWatchTrigger]
	QueueTriggers *Store[*fissionv1.MessageQueueTrigger]
	Canaries      *Store[*fissionv1.CanaryConfig]
}

// NewForRouter prepares the watches of a Routing, each for all namespaces. Run starts them. Its versions lack their
// variables, which a router does not need.
func NewForRouter(config *rest.Config) (*Routing, error) {
	routing, err := newRouting(config)
	if err != nil {
		return nil, err
	}
	return routing, routing.Versions.informer.SetTransform(stripVariables)
}

func newRouting(config *rest.Config) (*Routing, error) {
	conn, err := Connect(config)
	if err != nil {
		return nil, err
	}
	all := metav1.ListOptions{}
	return &Routing{
		Conn:         conn,
		Namespaces:   Watch(conn, &corev1.Namespace{}, "", all),
		Functions:    Watch(conn, &fissionv1.Function{}, "", all),
		Settings:     Watch(conn, &tenonv1.FunctionSettings{}, "", all),
		Versions:     Watch(conn, &fissionv1.FunctionVersion{}, "", all),
		Aliases:      Watch(conn, &fissionv1.FunctionAlias{}, "", all),
		HTTPTriggers: Watch(conn, &fissionv1.HTTPTrigger{}, "", all),
	}, nil
}

// New prepares the watches of a Cluster, each for all namespaces. Run starts them.
func New(config *rest.Config) (*Cluster, error) {
	routing, err := newRouting(config)
	if err != nil {
		return nil, err
	}
	all := metav1.ListOptions{}
	return &Cluster{
		Routing:       routing,
		Environments:  Watch(routing, &fissionv1.Environment{}, "", all),
		Packages:      Watch(routing, &fissionv1.Package{}, "", all),
		TimeTriggers:  Watch(routing, &fissionv1.TimeTrigger{}, "", all),
		WatchTriggers: Watch(routing, &fissionv1.KubernetesWatchTrigger{}, "", all),
		QueueTriggers: Watch(routing, &fissionv1.MessageQueueTrigger{}, "", all),
		Canaries:      Watch(routing, &fissionv1.CanaryConfig{}, "", all),
	}, nil
}
