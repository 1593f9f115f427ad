package provision

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// account describes a ServiceAccount for a tenant's pods. It is bound to no role: a pod holds no token, and gets all
// that it needs from its agent.
func account(name string) resource[*corev1.ServiceAccount] {
	return resource[*corev1.ServiceAccount]{
		kind: "ServiceAccount", name: name,
		empty: func() *corev1.ServiceAccount { return &corev1.ServiceAccount{} },
		fill:  func(*corev1.ServiceAccount, tenant.Tenant) bool { return true },
		fits:  func(_, _ *corev1.ServiceAccount) bool { return true },
	}
}

// binding describes the RoleBinding that gives one of Tenon's roles, which runs in the namespace own, its rights in a
// tenant. The console gets rights only in the tenants that it made.
func binding(name, clusterRole, own string, role rbac.Role) resource[*rbacv1.RoleBinding] {
	return resource[*rbacv1.RoleBinding]{
		kind: "RoleBinding", name: name,
		replace: func(_, _ *rbacv1.RoleBinding) bool { return true },
		empty:   func() *rbacv1.RoleBinding { return &rbacv1.RoleBinding{} },
		fill: func(b *rbacv1.RoleBinding, t tenant.Tenant) bool {
			b.RoleRef = rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: clusterRole}
			b.Subjects = []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: own, Name: role.Account()}}
			return role != rbac.Console || t.Prefix() != ""
		},
		fits: func(got, want *rbacv1.RoleBinding) bool {
			return got.RoleRef == want.RoleRef && slices.Equal(got.Subjects, want.Subjects)
		},
	}
}
