//go:build cluster

package doctor

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/test/testenv"
)

type finding struct {
	Check, Status, Message string
	Details, Commands      []string
}

// doctor returns the findings, having checked that the exit code agrees with them.
func (c *cluster) doctor(t *testing.T, flags ...string) []finding {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command(variable(t, "TENON_TEST_BINARY"),
		append([]string{"doctor", "--kubeconfig", c.kubeconfig, "-o", "json"}, flags...)...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	var report struct {
		Installed bool
		Namespace string
		Findings  []finding
	}
	if json.Unmarshal(out, &report) != nil || !report.Installed || report.Namespace != c.namespace {
		t.Fatalf("doctor did not find the install in %s: %v\n%s%s", c.namespace, err, out, &stderr)
	}
	if len(report.Findings) == 0 {
		t.Fatalf("doctor has no findings:\n%s", out)
	}
	want := 0
	if slices.ContainsFunc(report.Findings, func(f finding) bool { return f.Status == "failed" }) {
		want = 1
	}
	if got := cmd.ProcessState.ExitCode(); got != want {
		t.Fatalf("doctor exited with %d, want %d, after:\n%s", got, want, out)
	}
	return report.Findings
}

// awaitGreen waits until every check passes, but for the probes.
func (c *cluster) awaitGreen(t *testing.T) {
	t.Helper()
	testenv.Eventually(t, func() error {
		for _, f := range c.doctor(t, "--skip-probe") {
			if f.Status != "ok" && !strings.HasSuffix(f.Message, "the probe was skipped.") {
				return fmt.Errorf("doctor found %+v", f)
			}
		}
		return nil
	})
}

// awaitFailure returns the failure of check that says text.
func (c *cluster) awaitFailure(t *testing.T, check, text string) (found finding) {
	t.Helper()
	testenv.Eventually(t, func() error {
		findings := c.doctor(t, "--skip-probe")
		for _, found = range findings {
			if found.Check == check && found.Status == "failed" && strings.Contains(fmt.Sprint(found.Message, found.Details), text) {
				return nil
			}
		}
		return fmt.Errorf("no failure of %s says %q: %+v", check, text, findings)
	})
	return found
}

func TestDoctorIsGreen(t *testing.T) {
	c := connect(t)
	c.awaitGreen(t)
	var network []string
	for _, f := range c.doctor(t) {
		if f.Status != "ok" {
			t.Errorf("doctor found %+v", f)
		}
		if f.Check == "network" {
			network = append(network, f.Message)
		}
	}
	if want := []string{"NetworkPolicy is enforced for ingress.", "NetworkPolicy is enforced for egress."}; !slices.Equal(network, want) {
		t.Errorf("the probe found %q, want %q", network, want)
	}
	var namespaces corev1.NamespaceList
	testenv.Must(t, c.admin.List(t.Context(), &namespaces))
	for _, ns := range namespaces.Items {
		if strings.HasPrefix(ns.Name, "tenon-doctor-") && ns.DeletionTimestamp == nil {
			t.Errorf("the probe left the namespace %s", ns.Name)
		}
	}
}

// restoreLater reads obj, and puts it back as it is now when the test ends.
func (c *cluster) restoreLater(t *testing.T, obj client.Object, name string) {
	t.Helper()
	testenv.Must(t, c.admin.Get(t.Context(), client.ObjectKey{Namespace: obj.GetNamespace(), Name: name}, obj))
	original := obj.DeepCopyObject().(client.Object)
	original.SetResourceVersion("")
	t.Cleanup(func() { testenv.Must(t, c.admin.Update(context.Background(), original)) })
}

func (c *cluster) removeRule(t *testing.T, name, verb, resource string) {
	t.Helper()
	var role rbacv1.ClusterRole
	c.restoreLater(t, &role, name)
	role.Rules = slices.DeleteFunc(role.Rules, func(rule rbacv1.PolicyRule) bool {
		return slices.Contains(rule.Verbs, verb) && slices.Contains(rule.Resources, resource)
	})
	testenv.Must(t, c.admin.Update(t.Context(), &role))
}

func TestThePrintedFixRestoresAPermission(t *testing.T) {
	c := connect(t)
	testenv.Program(t, "kubectl")
	for _, tt := range []struct {
		name   string
		remove func(*testing.T)
		want   string
		// role is the one that should notice by itself, if any.
		role rbac.Role
	}{
		{"bind", func(t *testing.T) { c.removeRule(t, "tenon:controller", "bind", "clusterroles") },
			"bind clusterroles.rbac.authorization.k8s.io named tenon:tenant", rbac.Controller},
		{"a rule for tenants", func(t *testing.T) { c.removeRule(t, rbac.TenantRole, "patch", "functions/status") },
			"patch functions.fission.io/status", ""},
		{"API keys", func(t *testing.T) { c.removeRule(t, "tenon:router", "watch", "apikeys") },
			"watch apikeys.tenon.dev in all namespaces", rbac.Router},
		{"the plans", func(t *testing.T) {
			role := &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: c.namespace}}
			c.restoreLater(t, role, "tenon:plans")
			role.Rules = nil
			testenv.Must(t, c.admin.Update(t.Context(), role))
		}, "watch configmaps named tenon-plans in the namespace " + c.namespace, rbac.Router},
		{"a binding's subject", func(t *testing.T) {
			var binding rbacv1.ClusterRoleBinding
			c.restoreLater(t, &binding, "tenon:router")
			binding.Subjects = nil
			testenv.Must(t, c.admin.Update(t.Context(), &binding))
		}, "watch httptriggers.fission.io in all namespaces", rbac.Router},
	} {
		t.Run(tt.name, func(t *testing.T) {
			tt.remove(t)
			found := c.awaitFailure(t, "permissions", tt.want)
			if tt.role != "" {
				missing, err := rbac.Missing(t.Context(), c.configAs(tt.role), tt.role, c.namespace)
				if !slices.Contains(missing, tt.want) {
					t.Errorf("the %s misses %q, %v; want %q", tt.role, missing, err, tt.want)
				}
			}
			for _, command := range found.Commands {
				if out, err := exec.Command("sh", "-c", command).CombinedOutput(); err != nil {
					t.Fatalf("%s: %v\n%s", command, err, out)
				}
			}
			c.awaitGreen(t)
		})
	}
}

func TestDoctorNamesABindingThatOpensSecrets(t *testing.T) {
	c := connect(t)
	role := &rbacv1.ClusterRole{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "secret-reader-"},
		Rules:      []rbacv1.PolicyRule{{Verbs: []string{"list"}, APIGroups: []string{""}, Resources: []string{"secrets"}}},
	}
	c.create(t, role)
	c.create(t, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: role.Name},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: role.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.GroupKind, Name: "system:serviceaccounts:" + c.namespace}},
	})
	c.awaitFailure(t, "secrets", role.Name)
}
