package role

import (
	"net"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenon-faas/tenon/internal/kube"
	"github.com/tenon-faas/tenon/internal/pki"
	"github.com/tenon-faas/tenon/internal/router"
	"github.com/tenon-faas/tenon/internal/trigger/canary"
	"github.com/tenon-faas/tenon/internal/trigger/ingress"
	"github.com/tenon-faas/tenon/internal/trigger/watch"
)

// newOutcomes adds to roles the counts that the controller asks for.
func (*Router) newOutcomes(roles *http.ServeMux) router.Outcomes {
	counter := &canary.Counter{}
	roles.Handle("POST "+canary.Path, counter)
	return counter
}

func (c *Controller) wireWatches(p *process, all *controllers) {
	cluster := all.cluster
	pods := kube.Watch(cluster, &corev1.Pod{}, c.Namespace, metav1.ListOptions{LabelSelector: routerPods})
	_, port, _ := net.SplitHostPort(c.RouterAddr)
	routers := canary.Remote{Client: p.clientOf(pki.Router), Addresses: func() []string { return readyAddresses(pods.All(), port) }}

	watches := watch.New(watch.Options{Cluster: cluster, Router: all.calls, Metrics: p.metrics, Log: c.Log})
	canaries := canary.New(canary.Options{Cluster: cluster, Routers: routers, Metrics: p.metrics, Log: c.Log})
	ingresses := ingress.New(ingress.Options{
		Cluster: cluster, Ingresses: kube.Watch(cluster, &networkingv1.Ingress{}, c.Namespace, metav1.ListOptions{}), Namespace: c.Namespace,
		Claims: all.router, Plans: c.Policy.Plans, Domain: c.Domain, Class: c.IngressClass, ConsoleHost: c.ConsoleHost, Log: c.Log,
	})
	all.parts = append(all.parts, watches, canaries, ingresses)
	all.triggers = append(all.triggers, watches.Run, canaries.Run, ingresses.Run)
}
