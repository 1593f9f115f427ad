package cluster

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/pki"
	"github.com/tenon-faas/tenon/internal/call/live"
	"github.com/tenon-faas/tenon/internal/store/stream"
)

const routerPods = "app.kubernetes.io/name=tenon,app.kubernetes.io/component=router"

// clientOf dials again for a while, since a Service may lead to a controller that stands by.
func (p *process) clientOf(role pki.Role) *http.Client {
	dialer := &tls.Dialer{Config: p.identity.Client(pki.HTTP, role), NetDialer: &net.Dialer{Timeout: time.Second}}
	dial := func(ctx context.Context, network, address string) (conn net.Conn, err error) {
		ctx, cancel := context.WithTimeout(ctx, rolePatience)
		defer cancel()
		_ = lifecycle.Until(ctx, func() bool {
			conn, err = dialer.DialContext(ctx, network, address)
			return err == nil
		})
		return conn, err
	}
	return &http.Client{Transport: &http.Transport{DialTLSContext: dial, MaxIdleConnsPerHost: 16, IdleConnTimeout: time.Minute}}
}

// watchRouters returns each router that is ready, at the port of their Service's address.
func (p *process) watchRouters(cluster *kube.Cluster, address string) live.Peers {
	pods := kube.Watch(cluster, &corev1.Pod{}, p.Namespace, metav1.ListOptions{LabelSelector: routerPods})
	_, port, _ := net.SplitHostPort(address)
	ready := func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue }
	return live.Peers{Client: p.clientOf(pki.Router), Addresses: func() (addresses []string) {
		for _, pod := range pods.All() {
			if slices.ContainsFunc(pod.Status.Conditions, ready) {
				addresses = append(addresses, net.JoinHostPort(pod.Status.PodIP, port))
			}
		}
		return addresses
	}}
}

// openStreams returns at once, even while the server is away.
func (p *process) openStreams(settings stream.Settings, streamAddr string) (*stream.Conn, error) {
	if settings.URL != "" {
		return settings.Dial()
	}
	return stream.Dial(streamAddr, p.identity.Client(stream.Protocol, pki.Storage)), nil
}
