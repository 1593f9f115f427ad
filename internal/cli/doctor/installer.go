package doctor

import (
	"context"
	"fmt"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/cli"
)

// checkInstaller asks whether the caller could install the chart with its default values.
func (d *doctor) checkInstaller(ctx context.Context) ([]finding, error) {
	caller := rbac.Self(d.reviews)
	namespace := d.install.namespace
	denied, err := caller.Denied(ctx, chartPermissions(namespace))
	if err != nil {
		return nil, err
	}
	var findings []finding
	if len(denied) > 0 {
		findings = append(findings,
			failed.finding("You lack %s to install the chart in the namespace %s:",
				cli.Counted(len(denied), "permission"), namespace).
				with(textsOf(denied, rbac.Permission.Action)...).
				fix("Install as a user who has them, such as a cluster administrator."))
	}
	var ungrantable []string
	for _, grant := range rbac.Grants() {
		if grant.Scope == rbac.Workers {
			continue
		}
		why, err := whyUngrantable(ctx, caller, grant, namespace)
		if err != nil {
			return findings, err
		}
		if why != "" {
			ungrantable = append(ungrantable, why)
		}
	}
	if len(ungrantable) > 0 {
		findings = append(findings, failed.finding("You may not grant what Tenon's roles need:").with(ungrantable...).
			fix("Install as a cluster administrator. Or have one apply what this prints, "+
				"and install with --set rbac.create=false:",
				d.helm("template", d.install.release, chart, "-n", namespace, "--show-only", "templates/rbac.yaml")))
	}
	if len(findings) == 0 {
		findings = append(findings, passed.finding("You may create all that the chart holds, and grant its roles."))
	}
	return findings, nil
}

// chartPermissions returns what Helm needs for the kinds in the chart.
func chartPermissions(namespace string) []rbac.Permission {
	// Helm keeps its record of a release in Secrets.
	all := []rbac.Permission{
		{Verb: "list", Resource: "secrets", Namespace: namespace},
		{Verb: "update", Resource: "secrets", Namespace: namespace},
	}
	add := func(namespace, group string, resources ...string) {
		for _, resource := range resources {
			for _, verb := range []string{"get", "create", "patch"} {
				all = append(all, rbac.Permission{Verb: verb, Group: group, Resource: resource, Namespace: namespace})
			}
		}
	}
	add("", apiextensionsv1.GroupName, "customresourcedefinitions")
	add("", "", "namespaces")
	add("", admissionv1.GroupName, "validatingadmissionpolicies", "validatingadmissionpolicybindings")
	add("", rbacv1.GroupName, "clusterroles", "clusterrolebindings")
	add(namespace, rbacv1.GroupName, "roles", "rolebindings")
	add(namespace, "", "serviceaccounts", "secrets", "configmaps", "services", "persistentvolumeclaims")
	add(namespace, "apps", "deployments")
	add(namespace, "policy", "poddisruptionbudgets")
	add(namespace, "networking.k8s.io", "networkpolicies")
	return all
}

// whyUngrantable says why the user may not grant g, or returns "" if the user may. Kubernetes lets a user who lacks
// some of a role's permissions write that role only with the verb escalate, and bind it only with the verb bind.
func whyUngrantable(ctx context.Context, user rbac.Reviewer, g rbac.Grant, release string) (string, error) {
	resource := "roles"
	namespace := g.Namespace(release)
	if namespace == "" {
		resource = "clusterroles"
	}
	overrides := []rbac.Permission{{
		Verb: "escalate", Group: rbacv1.GroupName, Resource: resource, Namespace: namespace,
	}}
	if g.Scope != rbac.Tenant {
		overrides = append(overrides, rbac.Permission{
			Verb: "bind", Group: rbacv1.GroupName, Resource: resource, Name: g.Name, Namespace: namespace,
		})
	}
	deniedOverrides, err := user.Denied(ctx, overrides)
	if err != nil || len(deniedOverrides) == 0 {
		return "", err
	}
	if g.Scope == rbac.Tenant {
		release = "" // a tenant grant is a ClusterRole, so the user must hold its permissions in every namespace
	}
	unheld, err := user.Denied(ctx, g.Permissions(release))
	if err != nil || len(unheld) == 0 {
		return "", err
	}
	verbs := textsOf(deniedOverrides, func(p rbac.Permission) string { return p.Verb })
	return fmt.Sprintf("%s: you may not %s it, and lack %d of its permissions, such as %s",
		g.Name, strings.Join(verbs, " or "), len(unheld), unheld[0]), nil
}
