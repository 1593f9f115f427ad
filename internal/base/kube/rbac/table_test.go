package rbac

import (
	"slices"
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/api/crds"
	"github.com/tenon-faas/tenon/internal/base/podnames"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestNoGrantIsWiderThanItsRole(t *testing.T) {
	for _, grant := range Grants() {
		for _, p := range grant.Permissions("faas") {
			switch {
			case strings.Contains(p.Action(), "*"):
				t.Errorf("%s has a wildcard: %s", grant.Name, p)
			case p.Resource == "secrets" && grant.Scope != Tenant && p.Name != podnames.WorkerSecret:
				t.Errorf("%s reaches Secrets outside tenants: %s", grant.Name, p)
			case grant.Scope == Workers && p.Verb != "list" && p.Verb != "watch" &&
				!slices.Contains([]string{"deployments/scale", "secrets", "networkpolicies"}, p.Resource):
				t.Errorf("pods among the workers may be privileged, but the %s may %s", grant.Role, p)
			case grant.Role == Router && p.Verb != "list" && p.Verb != "watch":
				t.Errorf("the router only follows the cluster, but may %s", p)
			}
		}
	}
}

func TestControllerWatchesEveryKind(t *testing.T) {
	all, err := crds.All()
	testenv.Must(t, err)
	for _, crd := range all {
		watch := Permission{Verb: "watch", Group: crd.Spec.Group, Resource: crd.Spec.Names.Plural}
		if !slices.Contains(controllerGrant().Permissions(""), watch) {
			t.Errorf("the controller may not %s", watch)
		}
	}
}
