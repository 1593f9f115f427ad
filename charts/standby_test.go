package charts

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestTheStandbyNamespaceIsClosedAndRestricted(t *testing.T) {
	all := render(t, "")
	name := rbac.StandbyNamespace("fission")
	if level := get[corev1.Namespace](t, all, "Namespace/"+name).Labels["pod-security.kubernetes.io/enforce"]; level != "restricted" {
		t.Errorf("its Pod Security level is %q", level)
	}
	policy := get[networkingv1.NetworkPolicy](t, all, "NetworkPolicy/tenon-standby")
	spec := policy.Spec
	deniesAll := len(spec.PolicyTypes) == 2 && len(spec.Ingress)+len(spec.Egress) == 0
	if policy.Namespace != name || !selects(t, &spec.PodSelector, nil) || !deniesAll {
		t.Errorf("its policy is %+v", policy)
	}
	long := strings.Repeat("n", 63)
	out, err := template(t, "", "--namespace="+long, "--show-only=templates/standby.yaml")
	testenv.Must(t, err)
	if want := fmt.Sprintf("name: %q", rbac.StandbyNamespace(long)); !strings.Contains(out, want) {
		t.Errorf("the roles expect %s, in:\n%s", want, out)
	}
}

func TestStandbyBounds(t *testing.T) {
	for values, want := range map[string]string{
		``:                          "--standby-max=20 --standby-min=2",
		`standby: {min: 0, max: 1}`: "--standby-max=1 --standby-min=0",
		`standby: {max: 0}`:         "",
		`standby: null`:             "", // as with the values of an earlier release
	} {
		t.Run(values, func(t *testing.T) {
			t.Parallel()
			all := render(t, values)
			var flags []string
			for _, arg := range pod(t, all, "controller").Spec.Containers[0].Args {
				if strings.HasPrefix(arg, "--standby") {
					flags = append(flags, arg)
				}
			}
			if got := strings.Join(flags, " "); got != want {
				t.Errorf("the flags are %q, want %q", got, want)
			}
			for _, key := range []string{
				"Namespace/fission-standby", "ServiceAccount/fission-fetcher", "Role/tenon:standby", "RoleBinding/tenon:standby",
			} {
				if _, ok := all[key]; ok != (want != "") {
					t.Errorf("%s is there: %t", key, ok)
				}
			}
		})
	}
	if _, err := template(t, `standby: {max: 1}`); err == nil || !strings.Contains(err.Error(), "standby.min is 2") {
		t.Errorf("with min above max: %v", err)
	}
}
