package account

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenon-faas/tenon/internal/auth"
	"github.com/tenon-faas/tenon/test/testenv"
)

func (w *world) newKey(owner *Session, expiresAt *metav1.Time) (key Credential, id string) {
	w.t.Helper()
	token, stored, err := w.NewKey(w.t.Context(), owner, "ci", []string{"read"}, expiresAt)
	testenv.Must(w.t, err)
	return Credential{Token: token}, stored.Name
}

func TestAKeyActsForItsTenantAndIsStoredOnlyAsADigest(t *testing.T) {
	inWorld(t, "", func(t *testing.T, w *world) {
		owner := w.signIn(person("prod", "ada"))
		token, key, err := w.NewKey(t.Context(), owner, "ci", []string{"read", "invoke", "read"}, nil)
		testenv.Must(t, err)
		s := w.signIn(Credential{Token: token})
		if s.Namespace.UID != owner.Namespace.UID || s.Key != key.Name || !slices.Equal(s.Scopes, []string{"invoke", "read"}) {
			t.Errorf("the key's session is %+v", s)
		}
		listed, err := w.Keys(t.Context(), owner)
		if err != nil || len(listed) != 1 || listed[0].Spec.Label != "ci" || listed[0].Spec.CreatedBy != "ada" {
			t.Fatalf("the keys are %+v, %v", listed, err)
		}
		if stored, _ := json.Marshal(listed); strings.Contains(string(stored), token[len(token)-20:]) {
			t.Errorf("the secret is stored in %s", stored)
		}

		// Nil scopes would be taken for a person, who may do everything.
		key.Spec.Scopes = nil
		testenv.Must(t, w.api.Update(t.Context(), key))
		if s := w.signIn(Credential{Token: token}); s.Scopes == nil || len(s.Scopes) > 0 {
			t.Errorf("a key with no scopes has %#v", s.Scopes)
		}
	})
}

func TestTokensThatAreNoKey(t *testing.T) {
	inWorld(t, "", func(t *testing.T, w *world) {
		ada, eve := w.signIn(person("prod", "ada")), w.signIn(person("prod", "eve"))
		key, id := w.newKey(ada, nil)
		_, otherID := w.newKey(ada, nil)
		tenantPart := func(s *Session) string { return strings.TrimPrefix(s.Namespace.Name, namespacePrefix) }
		for name, token := range map[string]string{
			"a wrong secret":        key.Token[:len(key.Token)-52] + strings.Repeat("a", 52),
			"a key cut short":       key.Token[:len(key.Token)-1],
			"another key's id":      strings.Replace(key.Token, id, otherID, 1),
			"an id that is not one": strings.Replace(key.Token, id, "aaaaaaaaaa", 1),
			"another tenant":        strings.Replace(key.Token, tenantPart(ada), tenantPart(eve), 1),
			"no tenant":             strings.Replace(key.Token, tenantPart(ada), strings.Repeat("0", 16), 1),
			"the operator's token":  auth.OperatorPrefix + "secret",
		} {
			wantRefusal(t, name, w.try(Credential{Token: token}), http.StatusUnauthorized, "no API key that is in force")
		}
		w.wantTenants(2)
	})
}

func TestAKeyExpires(t *testing.T) {
	inWorld(t, "", func(t *testing.T, w *world) {
		key, _ := w.newKey(w.signIn(person("prod", "ada")), new(metav1.NewTime(time.Now().Add(time.Hour))))
		time.Sleep(time.Hour - time.Second)
		testenv.Must(t, w.try(key))
		time.Sleep(time.Second)
		wantRefusal(t, "at its expiry", w.try(key), http.StatusUnauthorized, "expired at 2000-01-01T01:00:00Z")
	})
}

func TestOnlyItsTenantRevokesAKeyAndThatWorksWithoutStorage(t *testing.T) {
	inWorld(t, "", func(t *testing.T, w *world) {
		ada, eve := w.signIn(person("prod", "ada")), w.signIn(person("prod", "eve"))
		revoked, id := w.newKey(ada, nil)
		kept, _ := w.newKey(ada, nil)
		wantRefusal(t, "another tenant", w.Revoke(t.Context(), eve, id), http.StatusNotFound, "no API key")
		wantRefusal(t, "a path as the id", w.Revoke(t.Context(), eve, "../"+id), http.StatusNotFound, "no API key")
		if listed, err := w.Keys(t.Context(), eve); len(listed) > 0 || err != nil {
			t.Errorf("another tenant lists %+v, %v", listed, err)
		}
		testenv.Must(t, w.try(revoked))

		w.records.down.Store(true)
		testenv.Must(t, w.Revoke(t.Context(), ada, id))
		wantRefusal(t, "the revoked key", w.try(revoked), http.StatusUnauthorized, "revoked")
		wantRefusal(t, "revoking it again", w.Revoke(t.Context(), ada, id), http.StatusNotFound, "no API key")
		testenv.Must(t, w.try(kept))

		w.records.down.Store(false)
		time.Sleep(time.Minute)
		if record, err := w.records.Get(t.Context(), ada.Namespace.Name); err != nil || !slices.Equal(record.Revoked, []string{id}) {
			t.Errorf("once storage is back, the record is %+v, %v; want %s revoked", record, err, id)
		}
	})
}

func TestKeysThatCannotBeMade(t *testing.T) {
	inWorld(t, "", func(t *testing.T, w *world) {
		ada := w.signIn(person("prod", "ada"))
		for _, tt := range []struct {
			name, label string
			scopes      []string
			reason      string
		}{
			{"no scope", "ci", nil, "scopes must list"},
			{"an unknown scope", "ci", []string{"read", "admin"}, "scopes must list"},
			{"a long name", strings.Repeat("ü", maxLabel+1), Scopes(), "name must be"},
			{"a name of two lines", "a\nb", Scopes(), "name must be"},
		} {
			_, _, err := w.NewKey(t.Context(), ada, tt.label, tt.scopes, nil)
			wantRefusal(t, tt.name, err, http.StatusBadRequest, tt.reason)
		}

		_, last, err := w.NewKey(t.Context(), ada, strings.Repeat("ü", maxLabel), Scopes(), nil)
		testenv.Must(t, err)
		for i := range MaxKeys - 1 {
			more := last.DeepCopy()
			more.Name = strings.Repeat("k", i+1)
			more.ResourceVersion = ""
			testenv.Must(t, w.api.Create(t.Context(), more))
		}
		_, _, err = w.NewKey(t.Context(), ada, "", Scopes(), nil)
		wantRefusal(t, "a key over the quota", err, http.StatusForbidden, "100 of 100")
		w.newKey(w.signIn(person("prod", "eve")), nil)
		testenv.Must(t, w.Revoke(t.Context(), ada, last.Name))
		w.newKey(ada, nil)
	})
}
