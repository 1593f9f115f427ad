//go:build cluster

package doctor

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestOnlyTheControllerReadsSecretsAndOnlyInTenants(t *testing.T) {
	c := connect(t)
	ctx := t.Context()
	inside := c.newTenant(t).Name
	outside := c.newNamespace(t, "plain", nil).Name
	controller := c.as(t, rbac.Controller)
	testenv.Eventually(t, func() error { return controller.List(ctx, &corev1.SecretList{}, client.InNamespace(inside)) })

	for _, role := range rbac.Roles() {
		closed := []string{corev1.NamespaceAll, outside, c.namespace}
		if role != rbac.Controller {
			closed = append(closed, inside)
		}
		reader := c.as(t, role)
		for _, namespace := range closed {
			if err := reader.List(ctx, &corev1.SecretList{}, client.InNamespace(namespace)); !apierrors.IsForbidden(err) {
				t.Errorf("the %s lists Secrets in %q: %v, want Forbidden", role, namespace, err)
			}
			if namespace == corev1.NamespaceAll {
				continue
			}
			if err := reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: "any"}, &corev1.Secret{}); !apierrors.IsForbidden(err) {
				t.Errorf("the %s gets a Secret in %q: %v, want Forbidden", role, namespace, err)
			}
		}
	}
}
