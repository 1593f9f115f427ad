//go:build cluster

package doctor

import (
	"context"
	"crypto/rand"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

// consoleNamespace returns one as the console makes it, with a change laid over it.
func consoleNamespace(t *testing.T, change string) *corev1.Namespace {
	t.Helper()
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name:   fmt.Sprintf("fission-%x", rand.Text()[:8]),
		Labels: map[string]string{tenant.Label: "true", tenant.ConsoleLabel: tenant.ConsoleName},
	}}
	testenv.Must(t, yaml.Unmarshal([]byte(change), ns))
	return ns
}

func TestConsoleMakesAndAdoptsOnlyItsOwnNamespaces(t *testing.T) {
	c := connect(t)
	ctx := t.Context()
	console := client.NewDryRunClient(c.as(t, rbac.Console))
	const owner = `metadata: {annotations: {tenon.dev/owner-provider: prod}}`
	const create, record = "may create only", "only by recording the owner"
	for change, refusal := range map[string]string{
		owner:                     admitted,
		`metadata: {name: other}`: create,
		`metadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}`:               admitted,
		`metadata: {labels: {pod-security.kubernetes.io/enforce: privileged}}`:               create,
		`metadata: {labels: {tenon.dev/plan: team}}`:                                         create,
		`metadata: {name: made, labels: {managed-by: null, tenon.dev/created-by: operator}}`: create,
		`metadata: {labels: {managed-by: another}}`:                                          create,
		`metadata: {annotations: {node-selector: a}}`:                                        create,
	} {
		checkAdmission(t, "creating with "+change, console.Create(ctx, consoleNamespace(t, change)), refusal)
	}

	ownerless, owned := consoleNamespace(t, `metadata: {annotations: {note: a}}`), consoleNamespace(t, owner)
	for _, ns := range []*corev1.Namespace{ownerless, owned} {
		testenv.Must(t, c.admin.Create(ctx, ns))
		t.Cleanup(func() { _ = c.admin.Delete(context.Background(), ns) })
	}
	for change, refusal := range map[string]string{
		owner: admitted,
		`metadata: {labels: {tenon.dev/plan: team}}`: record,
		`metadata: {annotations: {note: b}}`:         record,
		`metadata: {annotations: {note: null}}`:      record,
		`metadata: {` + anOwner + `}`:                record,
	} {
		checkAdmission(t, "patching "+change, console.Patch(ctx, ownerless.DeepCopy(), patch(t, change)), refusal)
	}
	checkAdmission(t, "changing an owner",
		console.Patch(ctx, owned.DeepCopy(), patch(t, `metadata: {annotations: {tenon.dev/owner-provider: demo}}`)), record)
	checkAdmission(t, "owning any other", console.Patch(ctx, c.newNamespace(t, "plain", nil), patch(t, owner)), record)

	secret := func(name string, kind corev1.SecretType) *corev1.Secret {
		annotations := map[string]string{corev1.ServiceAccountNameKey: "default"}
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: owned.Name, Name: name, Annotations: annotations}, Type: kind}
	}
	testenv.Eventually(t, func() error { return console.Create(ctx, secret(rbac.ConsoleSecret, corev1.SecretTypeOpaque)) })
	checkAdmission(t, "another Secret", console.Create(ctx, secret("other", corev1.SecretTypeOpaque)), "only the Secret")
	checkAdmission(t, "a token", console.Create(ctx, secret(rbac.ConsoleSecret, corev1.SecretTypeServiceAccountToken)), "only the Secret")
	if err := console.Get(ctx, client.ObjectKey{Namespace: owned.Name, Name: "other"}, &corev1.Secret{}); !apierrors.IsForbidden(err) {
		t.Errorf("reading another Secret: got %v, want Forbidden", err)
	}
}

func TestControllerBindsTheConsoleOnlyInItsTenants(t *testing.T) {
	c := connect(t)
	binding := c.tenantBinding(c.newTenant(t).Name)
	binding.Name, binding.RoleRef.Name = rbac.ConsoleBinding, rbac.ConsoleRole
	binding.Subjects = []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: c.namespace, Name: rbac.Console.Account()}}
	checkAdmission(t, "in a tenant by label",
		client.NewDryRunClient(c.as(t, rbac.Controller)).Create(t.Context(), binding), "in a console's namespace")
}
