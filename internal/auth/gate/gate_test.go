package gate

import (
	"context"
	"crypto/sha256"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/auth/identity"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// fakeCache delivers each change at once, on the goroutine that makes it.
type fakeCache[T any] struct {
	objects map[string]*T
	changed func(namespace, name string)
}

func (c *fakeCache[T]) Get(namespace, name string) *T { return c.objects[namespace+"/"+name] }

func (c *fakeCache[T]) OnChange(changed func(namespace, name string)) { c.changed = changed }

// set deletes the object if it is given nil.
func (c *fakeCache[T]) set(namespace, name string, object *T) {
	c.objects[namespace+"/"+name] = object
	c.changed(namespace, name)
}

type world struct {
	*Gate
	apiKeys    *fakeCache[tenonv1.APIKey]
	namespaces *fakeCache[corev1.Namespace]
}

func newWorld(config *identity.Config) *world {
	w := &world{
		apiKeys:    &fakeCache[tenonv1.APIKey]{objects: map[string]*tenonv1.APIKey{}},
		namespaces: &fakeCache[corev1.Namespace]{objects: map[string]*corev1.Namespace{}},
	}
	w.Gate = New(w.apiKeys, w.namespaces, config)
	return w
}

func digest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

// putKey gives the tenant acme a key that may invoke, unless edit changes that.
func (w *world) putKey(name, token string, edits ...func(*tenonv1.APIKey)) {
	key := &tenonv1.APIKey{
		ObjectMeta: metav1.ObjectMeta{Namespace: "acme", Name: name},
		Spec:       tenonv1.APIKeySpec{SHA256: digest(token), Scopes: []string{tenonv1.ScopeInvoke}},
	}
	for _, edit := range edits {
		edit(key)
	}
	w.apiKeys.set(key.Namespace, name, key)
}

func (w *world) wantKey(t *testing.T, when, token string, want bool) {
	t.Helper()
	if got := w.HasKey(t.Context(), "acme", token); got != want {
		t.Errorf("%s: HasKey(acme, %q) = %t, want %t", when, token, got, want)
	}
}

func expiresIn(d time.Duration) func(*tenonv1.APIKey) {
	return func(key *tenonv1.APIKey) { key.Spec.ExpiresAt = new(metav1.NewTime(time.Now().Add(d))) }
}

func TestWhichKeysMayCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, tt := range []struct {
			name string
			edit func(*tenonv1.APIKey)
			want bool
		}{
			{"a key that may invoke", func(*tenonv1.APIKey) {}, true},
			{"a key with every scope", func(k *tenonv1.APIKey) { k.Spec.Scopes = []string{"deploy", "invoke", "read"} }, true},
			{"a key without that scope", func(k *tenonv1.APIKey) { k.Spec.Scopes = []string{"deploy", "read"} }, false},
			{"another tenant's key", func(k *tenonv1.APIKey) { k.Namespace = "globex" }, false},
			{"another token's key", func(k *tenonv1.APIKey) { k.Spec.SHA256 = digest("other") }, false},
			{"a digest that is cut short", func(k *tenonv1.APIKey) { k.Spec.SHA256 = k.Spec.SHA256[:62] }, false},
			{"a key that is being deleted", func(k *tenonv1.APIKey) { k.DeletionTimestamp = new(metav1.Now()) }, false},
			{"a key that has expired", expiresIn(-time.Second), false},
		} {
			w := newWorld(&identity.Config{})
			w.putKey("ci", "token", tt.edit)
			w.wantKey(t, tt.name, "token", tt.want)
		}
	})
}

func TestAKeyEndsWhenItExpiresChangesOrIsRevoked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(&identity.Config{})
		w.putKey("ci", "first", expiresIn(time.Hour))
		time.Sleep(time.Hour - time.Nanosecond)
		w.wantKey(t, "just before its expiry", "first", true)
		time.Sleep(time.Nanosecond)
		w.wantKey(t, "at its expiry", "first", false)

		w.putKey("ci", "first")
		w.wantKey(t, "with its expiry removed", "first", true)
		w.putKey("ci", "second")
		w.wantKey(t, "after its digest has changed", "first", false)
		w.wantKey(t, "after its digest has changed", "second", true)

		w.putKey("copy", "second")
		w.apiKeys.set("acme", "ci", nil)
		w.wantKey(t, "while a second APIKey has the digest", "second", true)
		w.apiKeys.set("acme", "copy", nil)
		w.wantKey(t, "after both are revoked", "second", false)

		w.keys.Range(func(id, _ any) bool {
			t.Errorf("the gate still holds %x", id)
			return true
		})
		if len(w.ids) > 0 {
			t.Errorf("the gate still holds %v", w.ids)
		}
	})
}

func TestOnlyAnUnknownKeyWaitsForTheWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(&identity.Config{})
		time.AfterFunc(300*time.Millisecond, func() { w.putKey("ci", "new") })
		w.wantKey(t, "300 ms before the watch delivers it", "new", true)

		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		for _, tt := range []struct {
			name, token string
			ctx         context.Context
			want        time.Duration
		}{
			{"a known key", "new", t.Context(), 0},
			{"an unknown key", "unknown", t.Context(), 340 * time.Millisecond},
			{"an unknown key of a caller who has left", "unknown", cancelled, 0},
		} {
			began := time.Now()
			w.HasKey(tt.ctx, "acme", tt.token)
			if took := time.Since(began); took != tt.want {
				t.Errorf("%s took %s, want %s", tt.name, took, tt.want)
			}
		}
	})
}
