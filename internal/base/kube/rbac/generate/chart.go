package main

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
)

// chart returns the Helm template of every role and binding.
func chart() string {
	var b strings.Builder
	b.WriteString("{{- /* Generated from internal/base/kube/rbac/table.go by `make generate`. DO NOT EDIT. */}}\n")
	b.WriteString("{{- if .Values.rbac.create }}\n")
	for _, grant := range rbac.Grants() {
		kind := "ClusterRole"
		if namespaceOf(grant) != "" {
			kind = "Role"
		}
		condition := conditionOf(grant)
		if condition != "" {
			fmt.Fprintf(&b, "{{- if %s }}\n", condition)
		}
		writeHead(&b, kind, grant)
		writeRules(&b, grant.Rules)
		if grant.Scope != rbac.Tenant {
			writeHead(&b, kind+"Binding", grant)
			fmt.Fprintf(&b, binding, kind, grant.Name, grant.Role.Account())
		}
		if condition != "" {
			b.WriteString("{{- end }}\n")
		}
	}
	b.WriteString("{{- end }}\n")
	return b.String()
}

const binding = `roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: %s
  name: %s
subjects:
  - kind: ServiceAccount
    name: %s
    namespace: {{ .Release.Namespace | quote }}
`

// namespaceOf returns the template's expression for the namespace of a grant's Role, or "" for a ClusterRole.
func namespaceOf(grant rbac.Grant) string {
	switch grant.Scope {
	case rbac.Release:
		return ".Release.Namespace"
	case rbac.Standby:
		return `include "tenon.standbyNamespace" .`
	case rbac.Workers:
		return `include "tenon.workerNamespace" .`
	}
	return ""
}

// conditionOf returns the template's expression for whether a grant is needed, or "" if it always is.
func conditionOf(grant rbac.Grant) string {
	switch grant.Scope {
	case rbac.Standby:
		return `include "tenon.standbyMax" .`
	case rbac.Workers:
		return `include "tenon.workers" .`
	}
	return ""
}

func writeHead(b *strings.Builder, kind string, grant rbac.Grant) {
	fmt.Fprintf(b, "---\napiVersion: rbac.authorization.k8s.io/v1\nkind: %s\nmetadata:\n  name: %s\n", kind, grant.Name)
	if namespace := namespaceOf(grant); namespace != "" {
		fmt.Fprintf(b, "  namespace: {{ %s | quote }}\n", namespace)
	}
	b.WriteString("  labels:\n    {{- include \"tenon.labels\" . | nindent 4 }}\n")
}

func writeRules(b *strings.Builder, rules []rbac.Rule) {
	b.WriteString("rules:\n")
	for _, rule := range rules {
		fmt.Fprintf(b, "  # %s.\n", rule.Why)
		fmt.Fprintf(b, "  - apiGroups: [%q]\n    resources: %s\n", rule.Group, sequence(rule.Resources))
		if len(rule.Names) > 0 {
			fmt.Fprintf(b, "    resourceNames: %s\n", sequence(rule.Names))
		}
		fmt.Fprintf(b, "    verbs: %s\n", sequence(rule.Verbs))
	}
}

func sequence(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = strconv.Quote(word)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}
