package migrate

import (
	"context"
	"fmt"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/cli/connect"
)

const accountsGroup = "system:serviceaccounts"

// binding is a RoleBinding, or with no namespace a ClusterRoleBinding.
type binding struct {
	namespace, name string
	role            rbacv1.RoleRef
	subjects        []rbacv1.Subject
}

// checkBindings looks for RBAC rights that would remain after Fission is gone, and for bindings that give Tenon's roles
// to Fission's accounts.
func (m *migration) checkBindings(ctx context.Context) error {
	err := connect.Each(ctx, m.cluster, &rbacv1.ClusterRoleBindingList{}, func(b *rbacv1.ClusterRoleBinding) {
		m.checkBinding(binding{"", b.Name, b.RoleRef, b.Subjects})
	})
	if err != nil {
		return err
	}
	return connect.Each(ctx, m.cluster, &rbacv1.RoleBindingList{}, func(b *rbacv1.RoleBinding) {
		m.checkBinding(binding{b.Namespace, b.Name, b.RoleRef, b.Subjects})
	})
}

// accountOf returns the ServiceAccounts that a subject stands for, with "*" for any. Both are blank if there are none.
func accountOf(subject rbacv1.Subject, bindingNamespace string) (namespace, name string) {
	switch parts := strings.Split(subject.Name, ":"); {
	case subject.Kind == rbacv1.ServiceAccountKind && subject.Namespace == "":
		return bindingNamespace, subject.Name
	case subject.Kind == rbacv1.ServiceAccountKind:
		return subject.Namespace, subject.Name
	case subject.Kind == rbacv1.UserKind && len(parts) == 4 &&
		strings.HasPrefix(subject.Name, "system:serviceaccount:"):
		return parts[2], parts[3]
	case subject.Kind != rbacv1.GroupKind:
	case subject.Name == accountsGroup, subject.Name == "system:authenticated":
		return "*", "*"
	case len(parts) == 3 && strings.HasPrefix(subject.Name, accountsGroup+":"):
		return parts[2], "*"
	}
	return "", ""
}

func (m *migration) checkBinding(b binding) {
	object := "ClusterRoleBinding/" + b.name
	remove := "kubectl delete clusterrolebinding " + b.name
	if b.namespace != "" {
		object = "RoleBinding/" + b.name
		remove = fmt.Sprintf("kubectl delete -n %s rolebinding %s", b.namespace, b.name)
	}
	unsafeInShell := func(r rune) bool { return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyz0123456789-.:", r) }
	if len(b.subjects) > 1 || strings.ContainsFunc(b.name, unsafeInShell) {
		remove = "take that subject out of it" // a binding's name may hold what a shell would act on
	}
	for _, subject := range b.subjects {
		namespace, name := accountOf(subject, b.namespace)
		inv := m.inventoryOf(namespace)
		into := &m.findings
		if inv != nil {
			into = &inv.findings
		}
		ofFission := strings.HasPrefix(name, "fission-") || namespace != "" && namespace == m.fission.namespace
		relevant := ofFission || inv != nil || namespace == "*" || namespace == m.tenon.namespace
		switch who := fmt.Sprintf("the account %s/%s", namespace, name); {
		case namespace == "":
		case b.role.Name == "cluster-admin" && relevant:
			into.add(warning, "accounts", object,
				"It makes "+who+" cluster-admin. Tenon needs no such right, "+
					"and whoever can start a pod as that account has it.", "Once Fission is stopped, "+remove)
		case ofFission && strings.HasPrefix(b.role.Name, "tenon"):
			account := "Fission's " + strings.TrimPrefix(who, "the ")
			into.add(fails, "accounts", object,
				"It gives Tenon's role "+b.role.Name+" to "+account+". Tenon's roles have accounts of their own.",
				remove)
		case name == rbac.FetcherAccount && !isFetcherRole(b.role.Name):
			into.add(warning, "accounts", object,
				"It gives the role "+b.role.Name+" to "+who+", so a function may use the Kubernetes API. "+
					"Tenon's pods hold no token.", "Give such a function a token in a Secret.")
		}
	}
}

// isFetcherRole recognises the roles that Fission's chart and executor make for the fetcher sidecar.
func isFetcherRole(role string) bool {
	return strings.Contains(role, rbac.FetcherAccount) || role == "secret-configmap-getter" || role == "package-getter"
}
