package account

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

func suspend(ns *corev1.Namespace) { ns.Labels[tenant.SuspendedLabel] = "true" }

func unlabel(ns *corev1.Namespace) {
	delete(ns.Labels, tenant.Label)
	setPhase(ns, "Removed")
}

func TestATenantBelongsToOneIdentity(t *testing.T) {
	inWorld(t, "", func(t *testing.T, w *world) {
		owner := w.signIn(person("prod", "lovelace"))
		if shared := w.signIn(person("cloud", "lovelace")); shared.Namespace.UID != owner.Namespace.UID {
			t.Error("a provider with shared subjects leads to another tenant")
		}
		wantRefusal(t, "another provider", w.try(person("dev", "lovelace")), http.StatusUnauthorized, "another identity")
		wantRefusal(t, "a demo login", w.try(Credential{Token: "lovelace"}), http.StatusUnauthorized, "another identity")

		w.editNamespace(owner.Namespace.Name, func(ns *corev1.Namespace) { delete(ns.Labels, tenant.ConsoleLabel) })
		wantRefusal(t, "without the console's label", w.try(person("prod", "lovelace")), http.StatusForbidden, "not managed by the console")
	})
}

func TestTheMembersOfATeamShareATenant(t *testing.T) {
	inWorld(t, "", func(t *testing.T, w *world) {
		ops := w.signIn(person("prod", "ada", "ops")).Namespace
		if ops.Name != NamespaceOf("group:ops") || ops.Annotations[NameAnnotation] != "ops" {
			t.Errorf("the team's namespace is %+v", ops.ObjectMeta)
		}
		inBoth := person("prod", "bob", "dev", "ops")
		if s := w.signIn(inBoth); s.Team != "dev" || s.Namespace.UID == ops.UID {
			t.Errorf("with no team chosen, a member of dev and ops acts for %q", s.Team)
		}
		inBoth.Team = "ops"
		if s := w.signIn(inBoth); s.Namespace.UID != ops.UID {
			t.Errorf("a second member of ops acts for %s", s.Namespace.Name)
		}
		outsider := person("prod", "eve", "dev")
		outsider.Team = "ops"
		wantRefusal(t, "an outsider", w.try(outsider), http.StatusUnauthorized, "not of the team")
		wantRefusal(t, "a subject named like the team", w.try(person("prod", "group:ops")), http.StatusUnauthorized, "another identity")
	})
}

func TestADemoLoginStaysSecretAndCanBeForbidden(t *testing.T) {
	inWorld(t, "", func(t *testing.T, w *world) {
		forbidden := errors.New("not from this host")
		if err := w.try(Credential{Token: "open sesame", NoDemo: forbidden}); !errors.Is(err, forbidden) {
			t.Errorf("where demo logins are forbidden: got %v", err)
		}
		w.wantTenants(0)
		s := w.signIn(Credential{Token: "open sesame"})
		if shown := fmt.Sprint(s.Namespace.Annotations, s.Who()); strings.Contains(shown, "sesame") {
			t.Errorf("the login is shown in %s", shown)
		}
	})
}

func TestOnlyASignInBringsBackADeletedTenantAndItInheritsNothing(t *testing.T) {
	inWorld(t, "", func(t *testing.T, w *world) {
		ada := person("prod", "ada")
		old := w.signIn(ada)
		key, _ := w.newKey(old, nil)
		tied := ada
		tied.Tenant = old.Namespace.UID
		testenv.Must(t, errors.Join(w.try(key), w.try(tied)))

		w.deleteNamespace(old.Namespace.Name)
		w.startConsole()
		wantRefusal(t, "a script that was left running", w.try(ada), http.StatusUnauthorized, "has been deleted")
		_, err := w.SignIn(t.Context(), tied)
		wantRefusal(t, "a sign-in that is tied to the old tenant", err, http.StatusUnauthorized, "has been deleted")
		w.wantTenants(0)

		again := w.signIn(ada)
		if again.Namespace.Name != old.Namespace.Name || again.Namespace.UID == old.Namespace.UID || again.Arrival != SignedUp {
			t.Errorf("got %+v, want a new namespace with the old name", again.Namespace.ObjectMeta)
		}
		wantRefusal(t, "the old tenant's key", w.try(key), http.StatusUnauthorized, "no API key")
		wantRefusal(t, "the old tenant's session", w.try(tied), http.StatusUnauthorized, "has been deleted")
	})
}

func TestDeletingATenantDoesNotLiftItsSuspension(t *testing.T) {
	resume := func(ns *corev1.Namespace) { delete(ns.Labels, tenant.SuspendedLabel) }
	for _, tt := range []struct {
		name  string
		edits []func(*corev1.Namespace)
		want  bool
	}{
		{"never suspended", nil, false},
		{"suspended", []func(*corev1.Namespace){suspend}, true},
		{"unlabelled", []func(*corev1.Namespace){unlabel}, true},
		{"suspended and resumed", []func(*corev1.Namespace){suspend, resume}, false},
	} {
		inWorld(t, "", func(t *testing.T, w *world) {
			name := w.signIn(person("prod", "ada")).Namespace.Name
			for _, edit := range tt.edits {
				w.editNamespace(name, edit)
			}
			w.deleteNamespace(name)
			w.startConsole()
			if got := tenant.Of(w.signIn(person("prod", "ada")).Namespace).Suspended; got != tt.want {
				t.Errorf("%s: the new tenant's suspension is %t, want %t", tt.name, got, tt.want)
			}
		})
	}
}

func TestARequestWaitsOnlyForATenantThatMayBecomeActive(t *testing.T) {
	pending := func(ns *corev1.Namespace) { setPhase(ns, "Pending") }
	for _, tt := range []struct {
		name   string
		edit   func(*corev1.Namespace)
		status int
		reason string
		wait   time.Duration
	}{
		{"suspended", suspend, http.StatusForbidden, "ask the operator to resume it", 0},
		{"unlabelled", unlabel, http.StatusForbidden, "can label it", 0},
		{"never ready", pending, http.StatusServiceUnavailable, "not ready yet", activeTimeout},
	} {
		inWorld(t, "", func(t *testing.T, w *world) {
			s := w.signIn(person("prod", "ada"))
			w.editNamespace(s.Namespace.Name, tt.edit)
			began := time.Now()
			_, err := w.AwaitActive(t.Context(), s)
			wantRefusal(t, tt.name, err, tt.status, tt.reason)
			if waited := time.Since(began); waited != tt.wait {
				t.Errorf("%s: the refusal took %s, want %s", tt.name, waited, tt.wait)
			}
		})
	}
	inWorld(t, "", func(t *testing.T, w *world) {
		s := w.signIn(person("prod", "ada"))
		name := s.Namespace.Name
		w.editNamespace(name, pending)
		time.AfterFunc(time.Second, func() { w.editNamespace(name, func(ns *corev1.Namespace) { setPhase(ns, "Active") }) })
		if served, err := w.AwaitActive(t.Context(), s); err != nil || served.UID != s.Namespace.UID {
			t.Errorf("a tenant that is active after a second: got %+v, %v", served, err)
		}
	})
}

func TestAnOpenRequestEndsWithItsCredential(t *testing.T) {
	inWorld(t, "", func(t *testing.T, w *world) {
		owner := w.signIn(person("prod", "ada"))
		key, id := w.newKey(owner, nil)
		openFor := func(s *Session) error {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			return w.AwaitRevocation(ctx, s)
		}
		byKey := w.signIn(key)
		testenv.Must(t, openFor(byKey))

		time.AfterFunc(5*time.Second, func() { _ = w.Revoke(t.Context(), owner, id) })
		wantRefusal(t, "a revoked key", openFor(byKey), http.StatusUnauthorized, "revoked")

		w.deleteNamespace(owner.Namespace.Name)
		w.signIn(person("prod", "ada"))
		if err := openFor(owner); !errors.Is(err, ErrDeleted) || !apierror.HasStatus(err, http.StatusUnauthorized) {
			t.Errorf("a tenant that has been made again: got %v, want 401 for the deleted one", err)
		}
	})
}
