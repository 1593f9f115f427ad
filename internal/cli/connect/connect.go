// Package connect gives an operator's command a client for an installation's Kubernetes API and for its storage,
// whether the installation is a cluster or `tenon serve`.
//
// It finds storage from the kubeconfig alone, and never takes a Deployment in a tenant's namespace for Tenon's.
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

// Flags are the command-line flags that select an installation.
type Flags struct{ kubeconfig, context, storageURL string }

// Add defines the flags on a command.
func (f *Flags) Add(flags *pflag.FlagSet) {
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "the kubeconfig file (default $KUBECONFIG, or ~/.kube/config)")
	flags.StringVar(&f.context, "context", "", "the kubeconfig's context (default its current one)")
	flags.StringVar(&f.storageURL, "storage-url", "",
		"Tenon's storage API (default a port-forward, or where tenon serve has it)")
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

// Connect reads the kubeconfig and builds the client. It sends no request.
func (f *Flags) Connect() (*Installation, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = f.kubeconfig
	overrides := &clientcmd.ConfigOverrides{CurrentContext: f.context}
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New(
			"no cluster is configured; pass --kubeconfig or set KUBECONFIG, or for tenon serve run: " +
				"source .tenon/env")
	} else if err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	}
	config.UserAgent = "tenon-cli"
	config.QPS = -1
	config.WarningHandlerWithContext = rest.NoWarnings{}
	i := &Installation{
		Host:       config.Host,
		config:     rest.CopyConfig(config),
		kubeconfig: rules.GetDefaultFilename(),
		storageURL: f.storageURL,
	}

	kinds := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(
		scheme.AddToScheme, apiextensionsv1.AddToScheme, fissionv1.AddToScheme, tenonv1.AddToScheme,
	)
	if err := builder.AddToScheme(kinds); err != nil {
		return nil, err
	}
	config.Timeout = requestTimeout
	i.Client, err = client.New(config, client.Options{Scheme: kinds})
	return i, err
}

// Each lists a kind page by page, and calls visit for each object. emptyList is an empty list of that kind. A kind
// that the API server does not serve counts as having no objects.
func Each[T client.Object](
	ctx context.Context, from client.Reader, emptyList client.ObjectList, visit func(T), opts ...client.ListOption,
) error {
	for next := ""; ; {
		page := emptyList.DeepCopyObject().(client.ObjectList)
		paging := []client.ListOption{client.Limit(pageSize), client.Continue(next)}
		err := from.List(ctx, page, append(paging, opts...)...)
		if meta.IsNoMatchError(err) {
			return nil
		} else if err != nil {
			return err
		}
		err = meta.EachListItemWithAlloc(page, func(obj runtime.Object) error {
			visit(obj.(T))
			return nil
		})
		if err != nil {
			return err
		}
		next = page.GetContinue()
		if next == "" {
			return nil
		}
	}
}

// All returns every object that Each would visit.
func All[T client.Object](
	ctx context.Context, from client.Reader, emptyList client.ObjectList, opts ...client.ListOption,
) (all []T, err error) {
	err = Each(ctx, from, emptyList, func(obj T) { all = append(all, obj) }, opts...)
	return all, err
}
