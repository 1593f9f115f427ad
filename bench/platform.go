package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/kube"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// runLabel marks a run's namespaces, so that it deletes no others.
const runLabel = "tenon.dev/bench"

// language is a runtime and the least function in it.
type language struct{ name, image, code string }

func nodeJS() language {
	return language{"Node.js", "ghcr.io/fission/node-env", `module.exports = async () => ({ status: 200, body: "hello" });`}
}

func python() language {
	return language{"Python", "ghcr.io/fission/python-env", "def main():\n    return 'hello'\n"}
}

// platform is the Tenon under test.
type platform struct {
	kube                          client.WithWatch
	api                           *http.Client
	apiURL, routerURL, consoleURL string
	// adminURLs are the listeners whose metrics add up to the executor's.
	adminURLs []string
	id        string
	made      int
}

func connect(kubeconfig, routerURL, adminURL string) (*platform, error) {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, err
	}
	config.QPS = -1
	p := &platform{apiURL: config.Host, routerURL: routerURL, adminURLs: []string{adminURL}, id: strings.ToLower(rand.Text()[:5])}
	if p.api, err = rest.HTTPClientFor(config); err != nil {
		return nil, err
	}
	p.kube, err = kube.NewClient(config)
	return p, err
}

// namespace creates one that is no tenant yet.
func (p *platform) namespace(ctx context.Context) (*corev1.Namespace, error) {
	p.made++
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("bench-%s-%d", p.id, p.made), Labels: map[string]string{runLabel: p.id}}}
	return ns, p.kube.Create(ctx, ns)
}

func namespaceNamed(name string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

func (p *platform) label(ctx context.Context, ns *corev1.Namespace, name string) error {
	return p.setLabel(ctx, ns, name, "true")
}

func (p *platform) setLabel(ctx context.Context, ns *corev1.Namespace, name, value string) error {
	return p.kube.Patch(ctx, ns, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"labels":{%q:%q}}}`, name, value)))
}

// tenant creates a tenant with one environment.
func (p *platform) tenant(ctx context.Context, l language, pool int) (*corev1.Namespace, error) {
	ns, err := p.namespace(ctx)
	if err != nil {
		return nil, err
	}
	if err := p.environment(ctx, ns, l, pool); err != nil {
		return nil, err
	}
	return ns, p.label(ctx, ns, tenant.Label)
}

func (p *platform) environment(ctx context.Context, ns *corev1.Namespace, l language, pool int) error {
	return p.kube.Create(ctx, &fissionv1.Environment{
		ObjectMeta: metav1.ObjectMeta{Namespace: ns.Name, Name: "env"},
		Spec:       fissionv1.EnvironmentSpec{Version: 3, Poolsize: pool, Runtime: fissionv1.Runtime{Image: l.image}},
	})
}

// function creates a package, a function and a route, and returns the URL.
func (p *platform) function(ctx context.Context, ns *corev1.Namespace, l language, name string, spec fissionv1.FunctionSpec) (string, error) {
	meta, env := metav1.ObjectMeta{Namespace: ns.Name, Name: name}, fissionv1.Reference{Name: "env"}
	spec.Environment, spec.Package.PackageRef.Name = env, name
	path := "/" + ns.Name + "/" + name
	for _, obj := range []client.Object{
		&fissionv1.Package{ObjectMeta: meta, Spec: fissionv1.PackageSpec{Environment: env, Deployment: fissionv1.Archive{Type: "literal", Literal: []byte(l.code)}}},
		&fissionv1.Function{ObjectMeta: meta, Spec: spec},
		&fissionv1.HTTPTrigger{ObjectMeta: meta, Spec: fissionv1.HTTPTriggerSpec{
			RelativeURL: path, Method: http.MethodGet, FunctionReference: fissionv1.FunctionReference{Type: fissionv1.ReferenceByName, Name: name},
		}},
	} {
		if err := p.kube.Create(ctx, obj); err != nil {
			return "", err
		}
	}
	return p.routerURL + path, nil
}

func (p *platform) list(ctx context.Context) ([]corev1.Namespace, error) {
	var list corev1.NamespaceList
	err := p.kube.List(ctx, &list, client.MatchingLabels{runLabel: p.id})
	return list.Items, err
}

// watch starts from the cache. With no version to start from, an API server on an older etcd may end it at once.
func (p *platform) watch(ctx context.Context, list client.ObjectList, options ...client.ListOption) (watch.Interface, error) {
	return p.kube.Watch(ctx, list, append(options, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}})...)
}

// cleanUp returns once the run's namespaces are gone.
func (p *platform) cleanUp(ctx context.Context) error {
	namespaces, err := p.list(ctx)
	if err != nil {
		return err
	}
	for _, ns := range namespaces {
		if err := client.IgnoreNotFound(p.kube.Delete(ctx, &ns)); err != nil {
			return err
		}
	}
	return await(ctx, "namespaces to go", 200*time.Millisecond, func() (bool, error) {
		left, err := p.list(ctx)
		return len(left) == 0, err
	})
}

func await(ctx context.Context, what string, every time.Duration, done func() (bool, error)) error {
	err := wait.PollUntilContextTimeout(ctx, every, 15*time.Minute, true, func(context.Context) (bool, error) { return done() })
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
		if err == nil && status != http.StatusNotFound && body != "hello" {
			err = fmt.Errorf("%d %s", status, body)
		}
		return status == http.StatusOK, err
	})
}

// sumMetric adds up the series of a metric that match.
func sumMetric(ctx context.Context, c *http.Client, base, name string, matches func(series string) bool) (float64, error) {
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
			sum, found = sum+value, true
		}
	}
	if !found {
		return 0, fmt.Errorf("%s/metrics has no %s", base, name)
	}
	return sum, nil
}

func (p *platform) metric(ctx context.Context, name string) (sum float64, err error) {
	for _, url := range p.adminURLs {
		value, err := sumMetric(ctx, http.DefaultClient, url, name, holding(""))
		if err != nil {
			return 0, err
		}
		sum += value
	}
	return sum, nil
}

func holding(text string) func(string) bool {
	return func(series string) bool { return strings.Contains(series, text) }
}

func (p *platform) awaitMetric(ctx context.Context, name string, want float64) error {
	return await(ctx, fmt.Sprint(name, " = ", want), 50*time.Millisecond, func() (bool, error) {
		got, err := p.metric(ctx, name)
		return got == want, err
	})
}
