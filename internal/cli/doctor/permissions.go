package doctor

import (
	"context"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/cli"
)

// review asks the API server whether a role's ServiceAccount has a permission.
func (d *doctor) review(
	ctx context.Context, role rbac.Role, p rbac.Permission,
) (authorizationv1.SubjectAccessReviewStatus, error) {
	namespace := d.install.namespace
	review, err := d.reviews.SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{
			User: "system:serviceaccount:" + namespace + ":" + role.Account(),
			Groups: []string{
				"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:" + namespace,
			},
			ResourceAttributes: p.Attributes(),
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return authorizationv1.SubjectAccessReviewStatus{}, err
	}
	return review.Status, nil
}

func (d *doctor) checkPermissions(ctx context.Context) ([]finding, error) {
	var findings []finding
	for _, grant := range rbac.Grants() {
		if !d.install.needs(grant) {
			continue
		}
		lacking, err := d.missingPermissions(ctx, grant)
		if err != nil {
			return findings, err
		}
		if len(lacking) == 0 {
			continue
		}
		who := grant.Role.Account()
		describe := rbac.Permission.String
		if grant.Scope == rbac.Tenant {
			who = "The ClusterRole " + grant.Name
			describe = rbac.Permission.Action
		}
		commands, err := d.grantCommands(grant, lacking)
		if err != nil {
			return findings, err
		}
		findings = append(findings, failed.finding("%s lacks %s:", who, cli.Counted(len(lacking), "permission")).
			with(textsOf(lacking, describe)...).
			fix("Add what is missing. If the chart made the role, "+
				"the next upgrade with Helm 4 then needs --force-conflicts.", commands...))
	}
	if len(findings) == 0 {
		findings = append(findings, passed.finding("Each role has every permission that it needs."))
	}
	return findings, nil
}

// missingPermissions returns the permissions of a grant that its role does not have.
func (d *doctor) missingPermissions(ctx context.Context, grant rbac.Grant) ([]rbac.Permission, error) {
	if grant.Scope != rbac.Tenant {
		reviewer := rbac.Reviewer(func(ctx context.Context, p rbac.Permission) (bool, error) {
			answer, err := d.review(ctx, grant.Role, p)
			return answer.Allowed, err
		})
		return reviewer.Lacks(ctx, grant, d.install.namespace)
	}
	// There may be no tenant yet in which to review the permissions, so read the ClusterRole's rules instead.
	var role rbacv1.ClusterRole
	if err := d.client.Get(ctx, client.ObjectKey{Name: grant.Name}, &role); client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	return slices.DeleteFunc(grant.Permissions(""), func(p rbac.Permission) bool { return covers(role.Rules, p) }), nil
}

// covers reports whether RBAC would allow p under rules.
func covers(rules []rbacv1.PolicyRule, p rbac.Permission) bool {
	has := func(describe []string, word string) bool {
		return slices.Contains(describe, word) || slices.Contains(describe, "*")
	}
	sub := p.Attributes().Subresource
	return slices.ContainsFunc(rules, func(rule rbacv1.PolicyRule) bool {
		return has(rule.Verbs, p.Verb) && has(rule.APIGroups, p.Group) &&
			(has(rule.Resources, p.Resource) || sub != "" && slices.Contains(rule.Resources, "*/"+sub)) &&
			(len(rule.ResourceNames) == 0 || slices.Contains(rule.ResourceNames, p.Name))
	})
}

func (d *doctor) checkSecrets(ctx context.Context) ([]finding, error) {
	var findings []finding
	for _, role := range rbac.Roles() {
		for _, verb := range []string{"get", "list", "watch"} {
			answer, err := d.review(ctx, role, rbac.Permission{Verb: verb, Resource: "secrets"})
			if err != nil {
				return findings, err
			}
			if answer.Allowed {
				message := explain(role.Account()+" can "+verb+" Secrets in all namespaces", answer.Reason)
				findings = append(findings, failed.finding("%s.", message).
					fix("Take that away from the binding, or from its ClusterRole. Tenon does not need it."))
				break
			}
		}
	}
	if len(findings) == 0 {
		findings = append(findings, passed.finding("No role can read Secrets in all namespaces."))
	}
	return findings, nil
}
