package charts

import (
	"regexp"
	"strings"
	"testing"
)

// Fission's accounts may still be there, with rights that were meant for Fission.
func TestNoRoleTakesAnAccountOfFissions(t *testing.T) {
	all := render(t, "")
	for _, role := range roles() {
		if account := pod(t, all, role).Spec.ServiceAccountName; account != "tenon-"+role {
			t.Errorf("the %s runs as %q", role, account)
		}
	}
	fissions := regexp.MustCompile(`name: "?(fission-|default\b)`)
	seen := 0
	delete(all, "ServiceAccount/fission-fetcher") // it is new, in the namespace that the chart makes for standby pods
	for key, document := range all {
		if kind, _, _ := strings.Cut(key, "/"); kind == "ServiceAccount" || strings.HasSuffix(kind, "RoleBinding") {
			seen++
			if fissions.MatchString(document) {
				t.Errorf("%s names an account that is not Tenon's:\n%s", key, document)
			}
		}
	}
	if seen <= len(roles()) {
		t.Errorf("the chart has only %d accounts and bindings", seen)
	}
}
