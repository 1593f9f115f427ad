package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/kube"
)

// kind is how the platform under test is run.
type kind int

const (
	// serve is `tenon serve`.
	serve kind = iota
	// release is the Helm chart.
	release
	// roles is the roles of a cluster, run as processes that the benchmark starts.
	roles
	// foreign is any Fission, or a Tenon of which only the API and the router are known.
	foreign
)

// platform is the installation under test.
type platform struct {
	kind                          kind
	kube                          client.WithWatch
	config                        *rest.Config
	api                           *http.Client
	apiURL, routerURL, consoleURL string
	// adminURLs are the admin listeners whose metrics, added up, describe the executor.
	adminURLs  []string
	adminToken string
	// installation is nil unless the kind is roles.
	installation *installation
	results      *table
	// nodeImage, if set, replaces Fission's image for Node.js.
	nodeImage string
	// fixed, if set, is the only namespace that the platform serves. taken is set while a benchmark
	// uses that namespace.
	fixed string
	taken atomic.Bool
	id    string
	made  atomic.Int64
}

func connect(kubeconfig string) (*platform, error) {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, err
	}
	config.QPS = -1
	config.WarningHandler = rest.NoWarnings{}
	p := &platform{config: config, apiURL: config.Host, id: strings.ToLower(rand.Text()[:5])}
	if p.api, err = rest.HTTPClientFor(config); err != nil {
		return nil, err
	}
	p.kube, err = kube.NewClient(config)
	return p, err
}

// watch starts a watch from the API server's cache. Without a version to start from, an API server
// on an older etcd may end the watch at once.
func (p *platform) watch(
	ctx context.Context, list client.ObjectList, options ...client.ListOption,
) (watch.Interface, error) {
	fromCache := &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}}
	return p.kube.Watch(ctx, list, append(options, fromCache)...)
}

func await(ctx context.Context, what string, every time.Duration, done func() (bool, error)) error {
	err := wait.PollUntilContextTimeout(ctx, every, 15*time.Minute, true, func(context.Context) (bool, error) {
		return done()
	})
	if err != nil {
		return fmt.Errorf("waiting for %s: %w", what, err)
	}
	return nil
}

func get(ctx context.Context, c *http.Client, url string) (status int, body string, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, "", err
	}
	response, err := c.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	return response.StatusCode, string(data), err
}

// await200 calls url until there is a route, and fails on any answer but the function's.
func await200(ctx context.Context, url string) error {
	return await(ctx, url, time.Millisecond, func() (bool, error) {
		status, body, err := get(ctx, http.DefaultClient, url)
		if errors.Is(err, syscall.ECONNREFUSED) { // a node learns of a Service's pods a moment after they are ready
			return false, nil
		}
		if err == nil && status != http.StatusNotFound && body != "hello" {
			err = fmt.Errorf("%d %s", status, body)
		}
		return status == http.StatusOK, err
	})
}

// sumMetric adds up the series of a metric that match.
func sumMetric(
	ctx context.Context, c *http.Client, base, name string, matches func(series string) bool,
) (float64, error) {
	_, body, err := get(ctx, c, base+"/metrics")
	if err != nil {
		return 0, err
	}
	sum, found := 0.0, false
	for line := range strings.Lines(body) {
		if (strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{")) && matches(line) {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			if err != nil {
				return 0, err
			}
			sum += value
			found = true
		}
	}
	if !found {
		return 0, fmt.Errorf("%s/metrics has no %s", base, name)
	}
	return sum, nil
}

func (p *platform) metric(ctx context.Context, name string) (sum float64, err error) {
	if len(p.adminURLs) == 0 {
		return 0, errNoMetrics
	}
	for _, url := range p.adminURLs {
		value, err := sumMetric(ctx, http.DefaultClient, url, name, containing(""))
		if err != nil {
			return 0, err
		}
		sum += value
	}
	return sum, nil
}

func containing(text string) func(string) bool {
	return func(series string) bool { return strings.Contains(series, text) }
}

func (p *platform) awaitMetric(ctx context.Context, name string, want float64) error {
	return await(ctx, fmt.Sprint(name, " = ", want), 50*time.Millisecond, func() (bool, error) {
		got, err := p.metric(ctx, name)
		return got == want, err
	})
}
