// Package demo is what `tenon serve --example` runs on a first start. It needs no other tool: it makes a namespace a
// tenant, deploys examples/hello in it, calls the function, and prints how long each step took.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/examples"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const (
	namespace = "example"
	// path is not the example's own /hello, which the user's first tenant is about to claim.
	path        = "/example"
	stepTimeout = 10 * time.Minute
)

// tour holds the state of the steps. answer is the body of the last call.
type tour struct {
	client client.Client
	url    string
	answer string
}

// Run takes the steps. It is safe to repeat.
func Run(ctx context.Context, c client.Client, routerURL string, out io.Writer) error {
	w := &tour{client: c, url: routerURL + path}
	_, _ = fmt.Fprint(out, "A first tenant, from nothing:\n\n")
	for _, step := range []struct {
		name string
		do   func(context.Context) error
	}{
		{"create the namespace " + namespace, w.create},
		{"label it, until it is an active tenant", w.label},
		{"apply examples/hello", w.apply},
		{"compile the Go function", w.build},
		{"first call, with a cold start", w.call},
		{"second call", w.call},
	} {
		began := time.Now()
		stepCtx, cancel := context.WithTimeout(ctx, stepTimeout)
		err := step.do(stepCtx)
		cancel()
		if err != nil {
			return fmt.Errorf("%s: %w", step.name, err)
		}
		_, _ = fmt.Fprintf(out, "  %-40s %9.1f ms\n", step.name, time.Since(began).Seconds()*1000)
	}
	_, _ = fmt.Fprintf(out, "\n  $ curl %s\n  %s\n\n", w.url, w.answer)
	return nil
}

func newNamespace() *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}
}

func (w *tour) create(ctx context.Context) error {
	return client.IgnoreAlreadyExists(w.client.Create(ctx, newNamespace()))
}

func (w *tour) label(ctx context.Context) error {
	ns := newNamespace()
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:"true"}}}`, tenant.Label)
	if err := w.client.Patch(ctx, ns, client.RawPatch(types.MergePatchType, patch)); err != nil {
		return err
	}
	return w.await(ctx, ns, time.Millisecond, func() bool { return tenant.PhaseOf(ns) == tenant.Active })
}

func (w *tour) apply(ctx context.Context) error {
	objects, err := examples.Hello(w.client.Scheme())
	if err != nil {
		return err
	}
	for _, obj := range objects {
		obj.SetNamespace(namespace)
		if trigger, ok := obj.(*fissionv1.HTTPTrigger); ok {
			trigger.Spec.RelativeURL = path
		}
		if err := client.IgnoreAlreadyExists(w.client.Create(ctx, obj)); err != nil {
			return err
		}
	}
	return nil
}

func (w *tour) build(ctx context.Context) error {
	pkg := &fissionv1.Package{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "hello"}}
	err := w.await(ctx, pkg, 20*time.Millisecond, func() bool {
		return pkg.Status.BuildStatus == fissionv1.BuildSucceeded || pkg.Status.BuildStatus == fissionv1.BuildFailed
	})
	if err == nil && pkg.Status.BuildStatus == fissionv1.BuildFailed {
		// Deleted, so that the next start builds it again.
		return errors.Join(errors.New(pkg.Status.BuildLog), w.client.Delete(ctx, pkg))
	}
	return err
}

func (w *tour) await(ctx context.Context, obj client.Object, every time.Duration, done func() bool) error {
	return wait.PollUntilContextCancel(ctx, every, true, func(ctx context.Context) (bool, error) {
		err := w.client.Get(ctx, client.ObjectKeyFromObject(obj), obj)
		return err == nil && done(), err
	})
}

func (w *tour) call(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, w.url, nil)
	if err != nil {
		return err
	}
	response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, 4096))
	w.answer = strings.TrimSpace(string(body))
	if err == nil && response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", response.Status, w.answer)
	}
	return err
}
