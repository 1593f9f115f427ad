package doctor

import (
	"encoding/json"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/base/shell"
)

// grantCommands returns the commands that give a role the permissions of g that it lacks. They use
// `kubectl auth reconcile`, which adds a missing rule, role, subject or binding alike, and removes no rule.
func (d *doctor) grantCommands(g rbac.Grant, lacking []rbac.Permission) ([]string, error) {
	kind := "ClusterRole"
	metadata := map[string]string{"name": g.Name}
	if namespace := g.Namespace(d.install.namespace); namespace != "" {
		kind = "Role"
		metadata["namespace"] = namespace
	}
	objects := []map[string]any{{"kind": kind, "rules": rulesFor(lacking)}}
	if g.Scope != rbac.Tenant {
		objects = append(objects, map[string]any{
			"kind":    kind + "Binding",
			"roleRef": rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: g.Name},
			"subjects": []rbacv1.Subject{{
				Kind: rbacv1.ServiceAccountKind, Name: g.Role.Account(), Namespace: d.install.namespace,
			}},
		})
	}
	var commands []string
	for _, object := range objects {
		object["apiVersion"] = rbacv1.SchemeGroupVersion.String()
		object["metadata"] = metadata
		data, err := json.Marshal(object)
		if err != nil {
			return nil, err
		}
		commands = append(commands, "echo "+shell.Word(string(data))+" | "+d.kubectl("auth", "reconcile", "-f", "-"))
	}
	return commands, nil
}

// rulesFor returns rules that allow exactly the given permissions.
func rulesFor(permissions []rbac.Permission) []rbacv1.PolicyRule {
	var rules []rbacv1.PolicyRule
	for _, p := range permissions {
		rule := rbacv1.PolicyRule{
			Verbs: []string{p.Verb}, APIGroups: []string{p.Group}, Resources: []string{p.Resource},
		}
		if p.Name != "" {
			rule.ResourceNames = []string{p.Name}
		}
		i := slices.IndexFunc(rules, func(r rbacv1.PolicyRule) bool {
			return r.APIGroups[0] == p.Group && r.Resources[0] == p.Resource &&
				slices.Equal(r.ResourceNames, rule.ResourceNames)
		})
		if i >= 0 {
			rules[i].Verbs = append(rules[i].Verbs, p.Verb)
		} else {
			rules = append(rules, rule)
		}
	}
	return rules
}
