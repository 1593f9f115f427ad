package connect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const (
	// storagePort is where the pods of both Tenon's storage and Fission's serve the operator.
	storagePort     = 8000
	storageVariable = "FISSION_STORAGESVC_URL"
)

// ErrNotInstalled means that the kubeconfig leads to no Tenon, so there is no storage to reach.
var ErrNotInstalled = errors.New("found no Tenon there")

var storageLine = regexp.MustCompile(`(?m)^export ` + storageVariable + `='([^']+)'`)

// Role returns the Deployment of one of Tenon's roles, or nil if there is none.
func (i *Installation) Role(ctx context.Context, role rbac.Role) (*appsv1.Deployment, error) {
	tenons := client.MatchingLabels{"app.kubernetes.io/name": "tenon"}
	all, err := All[*appsv1.Deployment](ctx, i, &appsv1.DeploymentList{}, tenons)
	all = slices.DeleteFunc(all, func(d *appsv1.Deployment) bool {
		return d.Name != role.Account() || i.isTenant(ctx, d.Namespace)
	})
	switch len(all) {
	case 0:
		return nil, err
	case 1:
		return all[0], err
	}
	// Guessing is unsafe: the owner of the wrong Deployment could be sent every tenant's code.
	return nil, fmt.Errorf("the namespaces %s and %s both hold a Deployment %s; delete the one that is not Tenon's",
		all[0].Namespace, all[1].Namespace, role.Account())
}

// isTenant reports whether a namespace is a tenant. Tenon's own namespace never is, so this keeps a tenant's
// Deployment from passing for one of Tenon's.
func (i *Installation) isTenant(ctx context.Context, name string) bool {
	var ns corev1.Namespace
	if i.Get(ctx, client.ObjectKey{Name: name}, &ns) != nil {
		return false
	}
	phase := tenant.PhaseOf(&ns)
	return phase != "" && phase != tenant.Removed
}

// Storage returns a client for Tenon's storage API. The client works until ctx ends.
func (i *Installation) Storage(ctx context.Context) (blobs.Remote, error) {
	if i.storageURL != "" {
		return blobs.Remote{URL: i.storageURL}, nil
	}
	switch deployment, err := i.Role(ctx, rbac.Storage); {
	case err != nil:
		return blobs.Remote{}, err
	case deployment != nil:
		return i.Forward(ctx, deployment)
	}
	// With no Deployment this may be `tenon serve`, which writes its env file beside the kubeconfig. The process's own
	// variable is not used, because it may be left over from another installation than the kubeconfig's.
	env, _ := os.ReadFile(filepath.Join(filepath.Dir(i.kubeconfig), "env"))
	if match := storageLine.FindSubmatch(env); match != nil {
		return blobs.Remote{URL: string(match[1])}, nil
	}
	return blobs.Remote{}, fmt.Errorf("%s: %w; install it, or pass --storage-url", i.Host, ErrNotInstalled)
}

// Pods returns the pods of a Deployment that have not ended.
func (i *Installation) Pods(ctx context.Context, d *appsv1.Deployment) ([]*corev1.Pod, error) {
	selector, err := metav1.LabelSelectorAsSelector(d.Spec.Selector)
	if err != nil {
		return nil, err
	}
	pods, err := All[*corev1.Pod](ctx, i, &corev1.PodList{}, client.InNamespace(d.Namespace),
		client.MatchingLabelsSelector{Selector: selector})
	return slices.DeleteFunc(pods, func(pod *corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	}), err
}

// Forward forwards a local port to the storage API in a pod of the Deployment, until ctx ends.
func (i *Installation) Forward(ctx context.Context, d *appsv1.Deployment) (blobs.Remote, error) {
	pods, err := i.Pods(ctx, d)
	if err != nil {
		return blobs.Remote{}, err
	}
	for _, pod := range pods {
		// A running pod is enough: Tenon's storage serves archives before the CRDs that make it ready exist.
		statuses := pod.Status.ContainerStatuses
		if pod.DeletionTimestamp == nil && len(statuses) > 0 && statuses[0].State.Running != nil {
			port, err := i.forward(ctx, pod)
			if err != nil {
				return blobs.Remote{}, fmt.Errorf("forward a port to %s/%s: %w", pod.Namespace, pod.Name, err)
			}
			return blobs.Remote{URL: fmt.Sprintf("http://127.0.0.1:%d", port)}, nil
		}
	}
	return blobs.Remote{}, fmt.Errorf("the Deployment %s/%s has no running pod; start it", d.Namespace, d.Name)
}

func (i *Installation) forward(ctx context.Context, pod *corev1.Pod) (uint16, error) {
	dialer, err := i.dialer(pod)
	if err != nil {
		return 0, err
	}
	ready := make(chan struct{})
	ended := make(chan error, 1)
	forwarder, err := portforward.NewOnAddressesForStreamingWithContext(ctx, dialer, []string{"127.0.0.1"},
		[]string{fmt.Sprint("0:", storagePort)}, ready, io.Discard, io.Discard)
	if err != nil {
		return 0, err
	}
	go func() { ended <- forwarder.ForwardPorts() }()
	select {
	case <-ready:
	case err := <-ended:
		return 0, errors.Join(err, ctx.Err())
	}
	ports, err := forwarder.GetPorts()
	if err != nil {
		return 0, err
	}
	return ports[0].Local, nil
}

// dialer returns a dialer that tries a WebSocket first, because more proxies let that through, and then SPDY.
func (i *Installation) dialer(pod *corev1.Pod) (httpstream.Dialer, error) {
	core, err := coreclient.NewForConfig(i.config)
	if err != nil {
		return nil, err
	}
	request := core.RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name)
	url := request.SubResource("portforward").URL()
	transport, upgrader, err := spdy.RoundTripperFor(i.config)
	if err != nil {
		return nil, err
	}
	tunnel, err := portforward.NewSPDYOverWebsocketDialerForStreaming(url, i.config)
	if err != nil {
		return nil, err
	}
	direct := spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, url)
	return portforward.NewFallbackDialerForStreaming(tunnel, direct, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	}), nil
}
