package router

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/auth"
	"github.com/tenon-faas/tenon/internal/auth/gate"
	"github.com/tenon-faas/tenon/internal/auth/identity"
	"github.com/tenon-faas/tenon/internal/base/httpserve"
	"github.com/tenon-faas/tenon/internal/base/kube"
)

// Settings are the operator's, for a router that callers reach.
type Settings struct {
	// PublicURL is where the public reaches the router, or "". {namespace} stands for a tenant's.
	PublicURL string
	// MaxBody is the most bytes that a request's body may have.
	MaxBody int64
	// FunctionSeries bounds the series of the metrics that name functions.
	FunctionSeries int
	Clients        httpserve.Clients
	Proxies        auth.Proxies
	Login          gate.LoginSettings
}

// WatchGate returns a gate, for which it adds a watch to a cluster that is not running yet.
func WatchGate(cluster *kube.Cluster, providers *identity.Config) Gate {
	return gate.New(kube.Watch(cluster, &tenonv1.APIKey{}, "", metav1.ListOptions{}), cluster.Namespaces, providers)
}
