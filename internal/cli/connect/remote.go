// Package connect is how an operator's command reaches an installation: a cluster, or `tenon serve`.
package connect

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
)

const (
	requestTimeout = time.Minute
	// pageSize is small, since a Package may hold 700 KB of literals.
	pageSize = 100
)

// Flags pick the installation.
type Flags struct{ kubeconfig, context, storageURL string }

// Add gives a command the flags.
func (f *Flags) Add(flags *pflag.FlagSet) {
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "the kubeconfig file (default $KUBECONFIG, or ~/.kube/config)")
	flags.StringVar(&f.context, "context", "", "the kubeconfig's context (default its current one)")
	flags.StringVar(&f.storageURL, "storage-url", "", "Tenon's storage API (default a port-forward, or where tenon serve has it)")
}

// Installation is a Kubernetes API, and the storage that goes with it.
type Installation struct {
	client.Client
	// Host is the API server's address.
	Host string

	config     *rest.Config
	kubeconfig string
	storageURL string
}

// Connect sends no request.
func (f *Flags) Connect() (*Installation, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = f.kubeconfig
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: f.context}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured; pass --kubeconfig or set KUBECONFIG, or for tenon serve run: source .tenon/env")
	} else if err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	}
	config.UserAgent, config.QPS, config.WarningHandlerWithContext = "tenon-cli", -1, rest.NoWarnings{}
	i := &Installation{Host: config.Host, config: rest.CopyConfig(config), kubeconfig: rules.GetDefaultFilename(), storageURL: f.storageURL}

	kinds := runtime.NewScheme()
	if err := errors.Join(scheme.AddToScheme(kinds), apiextensionsv1.AddToScheme(kinds), fissionv1.AddToScheme(kinds), tenonv1.AddToScheme(kinds)); err != nil {
		return nil, err
	}
	config.Timeout = requestTimeout
	i.Client, err = client.New(config, client.Options{Scheme: kinds})
	return i, err
}

// Each lists a kind page by page, and calls visit for each object. blank is an empty list of the
// kind. One that the API does not have counts as having no objects.
func Each[T client.Object](ctx context.Context, from client.Reader, blank client.ObjectList, visit func(T), opts ...client.ListOption) error {
	for next := ""; ; {
		page := blank.DeepCopyObject().(client.ObjectList)
		err := from.List(ctx, page, append([]client.ListOption{client.Limit(pageSize), client.Continue(next)}, opts...)...)
		if meta.IsNoMatchError(err) {
			return nil
		} else if err != nil {
			return err
		}
		if err := meta.EachListItemWithAlloc(page, func(obj runtime.Object) error { visit(obj.(T)); return nil }); err != nil {
			return err
		}
		if next = page.GetContinue(); next == "" {
			return nil
		}
	}
}

// All is Each for a caller that keeps them all.
func All[T client.Object](ctx context.Context, from client.Reader, blank client.ObjectList, opts ...client.ListOption) (all []T, err error) {
	err = Each(ctx, from, blank, func(obj T) { all = append(all, obj) }, opts...)
	return all, err
}
