package rbac

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/client-go/rest"

	"github.com/tenon-faas/tenon/test/testenv"
)

type attributes = authorizationv1.ResourceAttributes

func serve(t *testing.T, handler http.HandlerFunc) *rest.Config {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return &rest.Config{Host: server.URL, ContentConfig: rest.ContentConfig{ContentType: "application/json"}}
}

func TestMissingNamesWhatIsDenied(t *testing.T) {
	for _, tt := range []struct {
		name   string
		role   Role
		denied func(attributes) bool
		want   []string
	}{
		{"nothing", Controller, func(attributes) bool { return false }, nil},
		{"one verb", Router, func(a attributes) bool { return a.Verb == "watch" && a.Resource == "functions" },
			[]string{"watch functions.fission.io in all namespaces"}},
		{"a subresource", Controller, func(a attributes) bool { return a.Resource == "namespaces" && a.Subresource == "status" },
			[]string{"patch namespaces/status"}},
		{"in its own namespace", Controller, func(a attributes) bool { return a.Namespace == "faas" && a.Verb == "update" },
			[]string{"update leases.coordination.k8s.io named tenon-controller in the namespace faas"}},
		{"another role's", Router, func(a attributes) bool { return a.Resource == "leases" }, nil},
		{"what it gets in each tenant", Controller, func(a attributes) bool { return a.Resource == "secrets" }, nil},
		{"bind", Controller, func(a attributes) bool { return a.Verb == "bind" || a.Resource == "pods" && a.Verb == "create" },
			[]string{"bind clusterroles.rbac.authorization.k8s.io named tenon:tenant"}},
		{"bind, while holding all of the role", Controller, func(a attributes) bool { return a.Verb == "bind" }, nil},
	} {
		t.Run(tt.name, func(t *testing.T) {
			config := serve(t, func(w http.ResponseWriter, r *http.Request) {
				var review authorizationv1.SelfSubjectAccessReview
				if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
					t.Error(err)
					return
				}
				review.Status.Allowed = !tt.denied(*review.Spec.ResourceAttributes)
				w.Header().Set("Content-Type", "application/json")
				_ = json.NewEncoder(w).Encode(review)
			})
			got, err := Missing(t.Context(), config, tt.role, "faas")
			testenv.Must(t, err)
			if !slices.Equal(got, tt.want) {
				t.Errorf("Missing = %q, want %q", got, tt.want)
			}
		})
	}
}

func TestMissingDoesNotGuessWhenItCannotAsk(t *testing.T) {
	config := serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
	if got, err := Missing(t.Context(), config, Router, "faas"); err == nil || got != nil {
		t.Errorf("Missing = %q, %v; want only an error", got, err)
	}
}
