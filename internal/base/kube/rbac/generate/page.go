package main

import (
	"fmt"
	"strings"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
)

const (
	tablesStart = "<!-- Generated from internal/base/kube/rbac/table.go by `make generate`. -->\n"
	tablesEnd   = "<!-- End of the generated part. -->\n"
)

// withTables returns page with a table for each grant between the two markers.
func withTables(page string) (string, error) {
	before, rest, _ := strings.Cut(page, tablesStart)
	_, after, found := strings.Cut(rest, tablesEnd)
	if !found {
		return "", fmt.Errorf("put the lines %q and %q where the tables go", tablesStart, tablesEnd)
	}
	var b strings.Builder
	for _, grant := range rbac.Grants() {
		writeTable(&b, grant)
	}
	return before + tablesStart + b.String() + "\n" + tablesEnd + after, nil
}

func writeTable(b *strings.Builder, grant rbac.Grant) {
	switch grant.Scope {
	case rbac.Cluster:
		fmt.Fprintf(b, "\n### The %s, in the whole cluster\n\nThe ClusterRole and ClusterRoleBinding `%s`.\n",
			grant.Role, grant.Name)
	case rbac.Release:
		fmt.Fprintf(b, "\n### The %s, in Tenon's namespace\n\nThe Role and RoleBinding `%s`.\n", grant.Role, grant.Name)
	case rbac.Standby:
		fmt.Fprintf(b, "\n### The %s, in the namespace of the standby pods\n\n", grant.Role)
		fmt.Fprintf(b, "The Role and RoleBinding `%s`, unless `standby.max` is 0.\n", grant.Name)
	case rbac.Workers:
		fmt.Fprintf(b, "\n### The %s, in the namespace of the workers\n\n", grant.Role)
		fmt.Fprintf(b, "The Role and RoleBinding `%s`, if `workers.enabled` is set.\n", grant.Name)
	case rbac.Tenant:
		fmt.Fprintf(b, "\n### The %s, in each of its tenants\n\n", grant.Role)
		fmt.Fprintf(b, "The ClusterRole `%s`, through the RoleBinding `%s` that the controller makes there.\n",
			grant.Name, grant.Binding)
	}
	b.WriteString("\n| Verbs | Resources | Why |\n|---|---|---|\n")
	for _, rule := range grant.Rules {
		resources := strings.Join(rule.Resources, ", ")
		if rule.Group != "" {
			resources += " (" + rule.Group + ")"
		}
		if len(rule.Names) > 0 {
			resources += " named `" + strings.Join(rule.Names, "` or `") + "`"
		}
		fmt.Fprintf(b, "| %s | %s | %s |\n", strings.Join(rule.Verbs, ", "), resources, rule.Why)
	}
}
