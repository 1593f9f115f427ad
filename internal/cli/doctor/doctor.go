// Package doctor checks whether a cluster can run Tenon, or runs it properly, and
// says how to fix what it finds.
//
// A check that cannot be made is reported as such, never as passed. Only the
// probes write to the cluster, each in a namespace of its own.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes/scheme"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const requestTimeout = 30 * time.Second

type doctor struct {
	options   options
	host      string
	client    client.Client
	core      coreclient.CoreV1Interface
	reviews   authorizationclient.AuthorizationV1Interface
	discovery discovery.DiscoveryInterface
	// install is set before the first check runs.
	install install
}

// A check returns its findings, and an error if there is something that it could not find out.
type check struct {
	name string
	run  func(context.Context) ([]finding, error)
}

func connect(o options) (*doctor, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = o.kubeconfig
	overrides := &clientcmd.ConfigOverrides{CurrentContext: o.context}
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured; pass --kubeconfig, or set KUBECONFIG")
	} else if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	config.UserAgent = "tenon-doctor"
	config.Timeout = requestTimeout
	config.QPS = -1
	config.WarningHandlerWithContext = rest.NoWarnings{}

	kinds := runtime.NewScheme()
	if err := errors.Join(scheme.AddToScheme(kinds), apiextensionsv1.AddToScheme(kinds)); err != nil {
		return nil, err
	}
	d := &doctor{options: o, host: config.Host}
	if d.client, err = client.New(config, client.Options{Scheme: kinds}); err != nil {
		return nil, err
	}
	if d.core, err = coreclient.NewForConfig(config); err != nil {
		return nil, err
	}
	if d.reviews, err = authorizationclient.NewForConfig(config); err != nil {
		return nil, err
	}
	if d.discovery, err = discovery.NewDiscoveryClientForConfig(config); err != nil {
		return nil, err
	}
	return d, nil
}

func (d *doctor) checks() []check {
	if !d.install.exists() {
		return []check{
			{"kubernetes", d.checkServer},
			{"installer", d.checkInstaller},
			{"crds", d.checkCRDs},
			{"fission", d.checkFission},
			{"storage", d.checkVolumes},
			{"workers", d.checkWorkers},
			{"network", d.checkNetwork},
		}
	}
	return []check{
		{"kubernetes", d.checkServer},
		{"crds", d.checkCRDs},
		{"fission", d.checkFission},
		{"storage", d.checkClaim},
		{"roles", d.checkRoles},
		{"versions", d.checkVersions},
		{"permissions", d.checkPermissions},
		{"secrets", d.checkSecrets},
		{"admission", d.checkAdmission},
		{"tenants", d.checkTenants},
		{"standby", d.checkStandby},
		{"workers", d.checkWorkers},
		{"egress", d.checkEgress},
		{"network", d.checkNetwork},
	}
}

// examine finds the install, runs all checks concurrently, and reports their findings in the checks' order.
func (d *doctor) examine(ctx context.Context) (report, error) {
	var err error
	if d.install, err = d.findInstall(ctx); err != nil {
		return report{}, err
	}
	checks := d.checks()
	found := make([][]finding, len(checks))
	errs := make([]error, len(checks))
	var wg sync.WaitGroup
	for i, c := range checks {
		wg.Go(func() { found[i], errs[i] = c.run(ctx) })
	}
	wg.Wait()

	r := report{Installed: d.install.exists(), Namespace: d.install.namespace}
	for i, c := range checks {
		r.add(c.name, found[i]...)
		if errs[i] != nil {
			r.add(c.name, undetermined(errs[i]))
		}
	}
	return r, nil
}
