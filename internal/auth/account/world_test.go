package account

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/auth/identity"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// memoryRecords stands in for the records in JetStream.
type memoryRecords struct {
	down atomic.Bool

	mu     sync.Mutex
	byName map[string]Record
}

func (m *memoryRecords) Get(_ context.Context, name string) (Record, error) {
	if m.down.Load() {
		return Record{}, errors.New("storage is down")
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	r := m.byName[name]
	r.Revoked = slices.Clone(r.Revoked)
	return r, nil
}

func (m *memoryRecords) Add(_ context.Context, name string, update Record) error {
	if m.down.Load() {
		return errors.New("storage is down")
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	r := m.byName[name]
	r.merge(update)
	m.byName[name] = r
	return nil
}

// fakeAPI is an API server, with a controller that makes each new namespace active at once.
type fakeAPI struct {
	client.Client
	// changed is the watch of the console that is running.
	changed func(namespace, name string)
}

func (api *fakeAPI) Create(ctx context.Context, object client.Object, opts ...client.CreateOption) error {
	object.SetUID(types.UID(rand.Text()))
	object.SetCreationTimestamp(metav1.Now())
	ns, isNamespace := object.(*corev1.Namespace)
	if isNamespace {
		setPhase(ns, "Active")
		defer api.changed("", ns.Name)
	}
	return api.Client.Create(ctx, object, opts...)
}

func setPhase(ns *corev1.Namespace, reason string) {
	ns.Status.Conditions = []corev1.NamespaceCondition{{Type: tenant.ConditionType, Reason: reason}}
}

// namespaceCache is a cache that never lags behind its API server.
type namespaceCache struct{ api *fakeAPI }

func (c namespaceCache) Get(_, name string) *corev1.Namespace {
	var ns corev1.Namespace
	if c.api.Get(context.Background(), client.ObjectKey{Name: name}, &ns) != nil {
		return nil
	}
	return &ns
}

func (c namespaceCache) In(string) (all []*corev1.Namespace) {
	var list corev1.NamespaceList
	_ = c.api.List(context.Background(), &list) // the fake does not fail
	for i := range list.Items {
		all = append(all, &list.Items[i])
	}
	return all
}

func (c namespaceCache) OnChange(changed func(namespace, name string)) { c.api.changed = changed }

// world is one console's accounts, in a bubble where time is virtual.
type world struct {
	*Accounts
	t       *testing.T
	api     *fakeAPI
	records *memoryRecords
	config  *identity.Config
}

// providers are never asked, since the tests bring identities that count as verified.
const providers = `
providers:
  - {name: prod, issuer: "https://prod.test", audiences: [tenon]}
  - {name: cloud, issuer: "https://cloud.test", audiences: [tenon]}
  - {name: dev, issuer: "https://dev.test", audiences: [tenon]}
sharedSubjects: [[prod, cloud]]
`

// inWorld runs a test with more lines for the operator's identity file.
func inWorld(t *testing.T, settings string, test func(*testing.T, *world)) {
	config, err := identity.ParseConfig(strings.NewReader(providers + settings))
	testenv.Must(t, err)
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.Namespace{}, &corev1.NamespaceList{})
	scheme.AddKnownTypes(tenonv1.GroupVersion, &tenonv1.APIKey{}, &tenonv1.APIKeyList{})
	// The default tracker manages fields, which takes most of a test's time.
	tracker := clienttesting.NewObjectTracker(scheme, serializer.NewCodecFactory(scheme).UniversalDecoder())
	synctest.Test(t, func(t *testing.T) {
		w := &world{
			t: t, config: config, records: &memoryRecords{byName: map[string]Record{}},
			api: &fakeAPI{Client: fake.NewClientBuilder().WithScheme(scheme).WithObjectTracker(tracker).Build()},
		}
		w.startConsole()
		test(t, w)
	})
}

// startConsole replaces the accounts with ones that have nothing in memory.
func (w *world) startConsole() {
	synctest.Wait()
	log, cache := slog.New(slog.DiscardHandler), namespaceCache{w.api}
	history := newHistory(w.records, cache, log)
	w.t.Cleanup(lifecycle.Start(w.t.Context(), history.Run))
	w.Accounts = New(Options{
		Client: w.api, Namespaces: cache, Config: w.config, Verifier: identity.NewVerifier(w.config, true), History: history, Log: log,
	})
}

func person(provider, subject string, teams ...string) Credential {
	return Credential{Who: &identity.Identity{Provider: provider, Subject: subject, Teams: teams}}
}

func (w *world) signIn(c Credential) *Session {
	w.t.Helper()
	s, err := w.SignIn(w.t.Context(), c)
	testenv.Must(w.t, err)
	return s
}

// try returns the result of a request that is not a sign-in.
func (w *world) try(c Credential) error {
	_, err := w.Authenticate(w.t.Context(), c)
	return err
}

// editNamespace changes a namespace's labels or phase, as the operator or the controller would.
func (w *world) editNamespace(name string, edit func(*corev1.Namespace)) {
	ns := w.Namespaces.Get("", name)
	edit(ns)
	status := ns.Status
	testenv.Must(w.t, w.api.Update(w.t.Context(), ns))
	ns.Status = status
	testenv.Must(w.t, w.api.Status().Update(w.t.Context(), ns))
	w.api.changed("", name)
}

// deleteNamespace deletes a namespace's keys too, as Kubernetes does.
func (w *world) deleteNamespace(name string) {
	testenv.Must(w.t, w.api.DeleteAllOf(w.t.Context(), &tenonv1.APIKey{}, client.InNamespace(name)))
	testenv.Must(w.t, w.api.Delete(w.t.Context(), w.Namespaces.Get("", name)))
	w.api.changed("", name)
}

func (w *world) wantTenants(want int) {
	w.t.Helper()
	if got := len(w.Namespaces.In("")); got != want {
		w.t.Errorf("there are %d namespaces, want %d", got, want)
	}
}

func wantRefusal(t *testing.T, what string, err error, status int, reason string) {
	t.Helper()
	if !apierror.HasStatus(err, status) || !strings.Contains(err.Error(), reason) {
		t.Errorf("%s: got %#v, want %d with %q", what, err, status, reason)
	}
}
