package cluster

import (
	"net"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/pki"
	"github.com/tenon-faas/tenon/internal/base/redial"
	"github.com/tenon-faas/tenon/internal/call/invoke"
	"github.com/tenon-faas/tenon/internal/call/live"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/internal/store/stream"
)

const (
	// redialTimeout is how long a tenant's request waits for another role to take a connection.
	redialTimeout = 3 * time.Second
	// storageRestartTimeout is how long the controller waits for storage: enough for a restart, as in an upgrade.
	storageRestartTimeout = 90 * time.Second
	// routerPods selects the pods of the routers.
	routerPods = "app.kubernetes.io/name=tenon,app.kubernetes.io/component=router"
)

// httpClient returns a client of another role, over mutual TLS. It dials again for a while, since the controllers'
// Service may lead to a replica that stands by, which does not listen.
func (p *process) httpClient(role pki.Role) *http.Client {
	dial := redial.New(p.identity.Client(pki.HTTP, role), redial.Limit{Timeout: redialTimeout}).Dial
	transport := &http.Transport{DialTLSContext: dial, MaxIdleConnsPerHost: 16, IdleConnTimeout: time.Minute}
	return &http.Client{Transport: transport}
}

// storageClient returns a client of the archives in storage. A request waits for storage until timeout.
func (p *process) storageClient(address string, timeout time.Duration) *blobs.Client {
	return blobs.NewClient(address, p.identity.Client(blobs.Protocol, pki.Storage), timeout)
}

// anyRouter returns a client that calls functions through the routers' Service at address.
func (p *process) anyRouter(address string) invoke.Router {
	return invoke.NewRemote(address, p.identity.Client(pki.HTTP, pki.Router), p.Log)
}

// everyRouter adds a watch of the routers' pods to conn, for requests that must reach each one that is ready. They
// listen at the port of serviceAddress.
func (p *process) everyRouter(conn *kube.Conn, serviceAddress string) live.Peers {
	pods := kube.Watch(conn, &corev1.Pod{}, p.Namespace, metav1.ListOptions{LabelSelector: routerPods})
	_, port, _ := net.SplitHostPort(serviceAddress)
	isReady := func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue }
	addresses := func() (ready []string) {
		for _, pod := range pods.All() {
			if slices.ContainsFunc(pod.Status.Conditions, isReady) {
				ready = append(ready, net.JoinHostPort(pod.Status.PodIP, port))
			}
		}
		return ready
	}
	return live.Peers{Client: p.httpClient(pki.Router), Addresses: addresses}
}

// openStreams connects to the operator's NATS, or else to storage's JetStream at storageAddress. It returns at once,
// even while the server is away.
func (p *process) openStreams(settings stream.Settings, storageAddress string) (*stream.Conn, error) {
	if settings.URL != "" {
		return settings.Dial()
	}
	return stream.Dial(storageAddress, p.identity.Client(stream.Protocol, pki.Storage)), nil
}
