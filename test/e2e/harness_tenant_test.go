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

// space is a namespace that a test works in.
type space struct {
	t    *testing.T
	srv  *server
	name string
}

func unique(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:8]) }

// namespace creates one. labels are names and values in turn.
func (s *server) namespace(t *testing.T, name string, labels ...string) *space {
	t.Helper()
	sp := &space{t, s, name}
	ns := sp.object()
	for i := 0; i < len(labels); i += 2 {
		metav1.SetMetaDataLabel(&ns.ObjectMeta, labels[i], labels[i+1])
	}
	if s == sharedServer {
		sp.awaitGone() // an earlier test may have had the name
		sp.deleteAtEnd()
	}
	testenv.Must(t, s.kube.Create(t.Context(), ns))
	return sp
}

func (sp *space) deleteAtEnd() {
	sp.t.Cleanup(func() { _ = sp.srv.kube.Delete(context.Background(), sp.object()) })
}

// tenant creates an active tenant, with further labels as names and values in turn.
func (s *server) tenant(t *testing.T, labels ...string) *space {
	t.Helper()
	sp := s.namespace(t, unique("t"), append([]string{tenant.Label, "true"}, labels...)...)
	sp.awaitPhase(tenant.Active)
	return sp
}

// in returns the same namespace for use in a subtest.
func (sp *space) in(t *testing.T) *space { return &space{t, sp.srv, sp.name} }

func (sp *space) object() *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: sp.name}}
}

func (sp *space) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: sp.name, Name: name}
}

// label sets a label, or removes it for nil.
func (sp *space) label(name string, value any) {
	sp.t.Helper()
	sp.patch(sp.object(), `{"metadata":{"labels":{%q:%s}}}`, name, asJSON(value))
}

func asJSON(value any) []byte {
	data, _ := json.Marshal(value)
	return data
}

func (sp *space) patch(obj client.Object, format string, args ...any) {
	sp.t.Helper()
	testenv.Must(sp.t, sp.srv.kube.Patch(sp.t.Context(), obj, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))))
}

func (sp *space) create(objects ...client.Object) {
	sp.t.Helper()
	for _, obj := range objects {
		err := sp.srv.kube.Create(sp.t.Context(), obj)
		if _, shared := obj.(*fissionv1.Environment); shared {
			err = client.IgnoreAlreadyExists(err)
		}
		testenv.Must(sp.t, err)
	}
}

func (sp *space) delete(obj client.Object) {
	sp.t.Helper()
	testenv.Must(sp.t, sp.srv.kube.Delete(sp.t.Context(), obj))
}

// read fills obj, which has its name.
func (sp *space) read(obj client.Object) error {
	return sp.srv.kube.Get(sp.t.Context(), client.ObjectKeyFromObject(obj), obj)
}

func (sp *space) awaitPhase(want tenant.Phase) {
	sp.t.Helper()
	testenv.Eventually(sp.t, func() error {
		ns := sp.object()
		err := cmp.Or(sp.read(ns), same("the phase of "+sp.name, tenant.PhaseOf(ns), want))
		if err == nil && sp.srv.installed != nil {
			return sp.srv.installed.knows(sp.t, sp.name, want)
		}
		return err
	})
}

func (sp *space) destroy() {
	sp.t.Helper()
	sp.delete(sp.object())
	sp.awaitGone()
}

func (sp *space) awaitGone() {
	sp.t.Helper()
	testenv.Eventually(sp.t, func() error { return same(sp.name+" is gone", apierrors.IsNotFound(sp.read(sp.object())), true) })
}

// awaitEvent waits for an Event with the reason, and each of the texts in its message.
func (sp *space) awaitEvent(reason string, texts ...string) {
	sp.t.Helper()
	testenv.Eventually(sp.t, func() error {
		var events corev1.EventList
		testenv.Must(sp.t, sp.srv.kube.List(sp.t.Context(), &events, client.InNamespace(sp.name)))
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

func readyReason(conditions []metav1.Condition, generation int64) string {
	if c := meta.FindStatusCondition(conditions, fissionv1.ConditionReady); c != nil && c.ObservedGeneration == generation {
		return c.Reason
	}
	return ""
}

func (sp *space) awaitTrigger(name, reason string) {
	sp.t.Helper()
	testenv.Eventually(sp.t, func() error {
		trigger := &fissionv1.HTTPTrigger{ObjectMeta: sp.meta(name)}
		return cmp.Or(sp.read(trigger), same("the trigger "+name, readyReason(trigger.Status.Conditions, trigger.Generation), reason))
	})
}

// awaitFunction waits for a reason, and returns the revision.
func (sp *space) awaitFunction(name, reason string) (revision string) {
	sp.t.Helper()
	testenv.Eventually(sp.t, func() error {
		fn := &fissionv1.Function{ObjectMeta: sp.meta(name)}
		err := sp.read(fn)
		revision = fn.Status.Revision
		return cmp.Or(err, same("the function "+name, readyReason(fn.Status.Conditions, fn.Generation), reason))
	})
	return revision
}

func (sp *space) host() string { return sp.name + ".localhost" }

// do calls the tenant's own host.
func (sp *space) do(method, path string, body io.Reader, headers ...string) answer {
	return fetch(sp.t.Context(), method, sp.srv.router+path, body, append([]string{"Host", sp.host()}, headers...)...)
}

func (sp *space) get(path string, headers ...string) answer {
	return sp.do("GET", path, nil, headers...)
}

// getAsOperator gets the detail of a failure too.
func (sp *space) getAsOperator(path string) answer {
	return sp.get(path, "Authorization", "Bearer "+sp.srv.admin.Token)
}

func (sp *space) await(path string, status int, texts ...string) {
	sp.t.Helper()
	testenv.Eventually(sp.t, func() error { return sp.getAsOperator(path).is(status, texts...) })
}

func (sp *space) token() string {
	sp.t.Helper()
	token, err := sp.srv.admin.TenantToken(sp.t.Context(), sp.name)
	testenv.Must(sp.t, err)
	return token
}
