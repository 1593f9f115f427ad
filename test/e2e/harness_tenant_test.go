package e2e

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

// testNamespace is a Kubernetes namespace that a test works in. It is usually a tenant.
type testNamespace struct {
	t    *testing.T
	srv  *server
	name string
}

func unique(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:8]) }

// namespace creates a namespace. labels alternates names and values.
func (s *server) namespace(t *testing.T, name string, labels ...string) *testNamespace {
	t.Helper()
	ns := &testNamespace{t, s, name}
	nsObject := ns.object()
	labels = placedLabels(t, labels)
	for i := 0; i < len(labels); i += 2 {
		metav1.SetMetaDataLabel(&nsObject.ObjectMeta, labels[i], labels[i+1])
	}
	if s.isShared {
		ns.awaitGone() // an earlier test may have had the name
		ns.deleteAtEnd()
	}
	ns.checkPlacementAtEnd()
	testenv.Must(t, s.kube.Create(t.Context(), nsObject))
	return ns
}

func (ns *testNamespace) deleteAtEnd() {
	ns.t.Cleanup(func() { _ = ns.srv.kube.Delete(context.Background(), ns.object()) })
}

// tenant creates an active tenant. labels alternates the names and values of further labels.
func (s *server) tenant(t *testing.T, labels ...string) *testNamespace {
	t.Helper()
	ns := s.namespace(t, unique("t"), append([]string{tenant.Label, "true"}, labels...)...)
	ns.awaitPhase(tenant.Active)
	return ns
}

// in returns the same namespace for use in a subtest.
func (ns *testNamespace) in(t *testing.T) *testNamespace { return &testNamespace{t, ns.srv, ns.name} }

func (ns *testNamespace) object() *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: ns.name}}
}

func (ns *testNamespace) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: ns.name, Name: name}
}

// label sets a label, or removes it for nil.
func (ns *testNamespace) label(name string, value any) {
	ns.t.Helper()
	ns.patch(ns.object(), `{"metadata":{"labels":{%q:%s}}}`, name, asJSON(value))
}

func asJSON(value any) []byte {
	data, _ := json.Marshal(value)
	return data
}

func (ns *testNamespace) patch(obj client.Object, format string, args ...any) {
	ns.t.Helper()
	testenv.Must(ns.t, ns.srv.kube.Patch(ns.t.Context(), obj, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))))
}

func (ns *testNamespace) create(objects ...client.Object) {
	ns.t.Helper()
	for _, obj := range objects {
		err := ns.srv.kube.Create(ns.t.Context(), obj)
		if _, shared := obj.(*fissionv1.Environment); shared {
			err = client.IgnoreAlreadyExists(err)
		}
		testenv.Must(ns.t, err)
	}
}

func (ns *testNamespace) delete(obj client.Object) {
	ns.t.Helper()
	testenv.Must(ns.t, ns.srv.kube.Delete(ns.t.Context(), obj))
}

// read fetches the object that has obj's name and namespace into obj.
func (ns *testNamespace) read(obj client.Object) error {
	return ns.srv.kube.Get(ns.t.Context(), client.ObjectKeyFromObject(obj), obj)
}

func (ns *testNamespace) awaitPhase(want tenant.Phase) {
	ns.t.Helper()
	testenv.Eventually(ns.t, func() error {
		nsObject := ns.object()
		err := cmp.Or(ns.read(nsObject), same("the phase of "+ns.name, tenant.PhaseOf(nsObject), want))
		if err == nil && ns.srv.installed != nil {
			return ns.srv.installed.checkPhase(ns.t, ns.name, want)
		}
		return err
	})
}

// destroy deletes the namespace, and waits until it is gone.
func (ns *testNamespace) destroy() {
	ns.t.Helper()
	ns.delete(ns.object())
	ns.awaitGone()
}

func (ns *testNamespace) awaitGone() {
	ns.t.Helper()
	testenv.Eventually(ns.t, func() error { return same(ns.name+" is gone", apierrors.IsNotFound(ns.read(ns.object())), true) })
}

// awaitEvent waits for an Event with the reason, and each of the texts in its message.
func (ns *testNamespace) awaitEvent(reason string, texts ...string) {
	ns.t.Helper()
	testenv.Eventually(ns.t, func() error {
		var events corev1.EventList
		testenv.Must(ns.t, ns.srv.kube.List(ns.t.Context(), &events, client.InNamespace(ns.name)))
		var seen strings.Builder
		for _, e := range events.Items {
			if e.Reason == reason && lacks(e.Message, texts...) == nil {
				return nil
			}
			fmt.Fprintf(&seen, "%s: %s\n", e.Reason, e.Message)
		}
		return fmt.Errorf("no Event %s with %q among:\n%s", reason, texts, &seen)
	})
}

// readyReason returns the reason of the Ready condition, or "" if the condition is not for that generation.
func readyReason(conditions []metav1.Condition, generation int64) string {
	if c := meta.FindStatusCondition(conditions, fissionv1.ConditionReady); c != nil && c.ObservedGeneration == generation {
		return c.Reason
	}
	return ""
}

func (ns *testNamespace) awaitTrigger(name, reason string) {
	ns.t.Helper()
	testenv.Eventually(ns.t, func() error {
		trigger := &fissionv1.HTTPTrigger{ObjectMeta: ns.meta(name)}
		return cmp.Or(ns.read(trigger), same("the trigger "+name, readyReason(trigger.Status.Conditions, trigger.Generation), reason))
	})
}

// awaitFunction waits until a function's Ready condition has the reason, and returns its revision.
func (ns *testNamespace) awaitFunction(name, reason string) (revision string) {
	ns.t.Helper()
	testenv.Eventually(ns.t, func() error {
		fn := &fissionv1.Function{ObjectMeta: ns.meta(name)}
		err := ns.read(fn)
		revision = fn.Status.Revision
		return cmp.Or(err, same("the function "+name, readyReason(fn.Status.Conditions, fn.Generation), reason))
	})
	return revision
}

func (ns *testNamespace) host() string { return ns.name + ".localhost" }

// do calls the tenant's own host.
func (ns *testNamespace) do(method, path string, body io.Reader, headers ...string) answer {
	return fetch(ns.t.Context(), method, ns.srv.router+path, body, append([]string{"Host", ns.host()}, headers...)...)
}

func (ns *testNamespace) get(path string, headers ...string) answer {
	return ns.do("GET", path, nil, headers...)
}

// getAsOperator is get with the operator's token, so that a failure comes with its detail.
func (ns *testNamespace) getAsOperator(path string) answer {
	return ns.get(path, "Authorization", "Bearer "+ns.srv.admin.Token, "Accept", "text/plain")
}

// await repeats getAsOperator until the answer has the status and the texts.
func (ns *testNamespace) await(path string, status int, texts ...string) {
	ns.t.Helper()
	testenv.Eventually(ns.t, func() error { return ns.getAsOperator(path).is(status, texts...) })
}

func (ns *testNamespace) token() string {
	ns.t.Helper()
	token, err := ns.srv.admin.TenantToken(ns.t.Context(), ns.name)
	testenv.Must(ns.t, err)
	return token
}
