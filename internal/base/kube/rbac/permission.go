package rbac

import (
	"fmt"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
)

// Permission is one thing that the API server can be asked about.
type Permission struct {
	Verb, Group string
	// Resource may name a subresource after a slash.
	Resource string
	// Name and Namespace are empty to mean all.
	Name, Namespace string
}

// Namespace returns the namespace of g's Role, given Tenon's own. It is blank for a ClusterRole.
func (g Grant) Namespace(release string) string {
	switch g.Scope {
	case Release:
		return release
	case Standby:
		return StandbyNamespace(release)
	case Workers:
		return WorkerNamespace(release)
	}
	return ""
}

// Permissions splits g into single permissions. namespace is Tenon's own, or the tenant's for a grant of that scope.
func (g Grant) Permissions(namespace string) []Permission {
	if g.Scope != Tenant {
		namespace = g.Namespace(namespace)
	}
	var all []Permission
	for _, rule := range g.Rules {
		names := rule.Names
		if len(names) == 0 {
			names = []string{""}
		}
		for _, resource := range rule.Resources {
			for _, name := range names {
				for _, verb := range rule.Verbs {
					all = append(all, Permission{
						Verb: verb, Group: rule.Group, Resource: resource, Name: name, Namespace: namespace,
					})
				}
			}
		}
	}
	return all
}

// Qualified returns a resource as kubectl writes it, such as functions.fission.io/status.
func Qualified(group, resource string) string {
	if group == "" {
		return resource
	}
	if parent, sub, ok := strings.Cut(resource, "/"); ok {
		return parent + "." + group + "/" + sub
	}
	return resource + "." + group
}

// Action returns p in plain words, without its namespace.
func (p Permission) Action() string {
	text := p.Verb + " " + Qualified(p.Group, p.Resource)
	if p.Name != "" {
		text += " named " + p.Name
	}
	return text
}

// String returns p in plain words, such as "watch functions.fission.io in all namespaces".
func (p Permission) String() string {
	switch resource, _, _ := strings.Cut(p.Resource, "/"); {
	case p.Namespace != "":
		return p.Action() + " in the namespace " + p.Namespace
	case resource == "namespaces", resource == "clusterroles":
		return p.Action()
	}
	return p.Action() + " in all namespaces"
}

// Attributes returns p as an access review takes it.
func (p Permission) Attributes() *authorizationv1.ResourceAttributes {
	resource, sub, _ := strings.Cut(p.Resource, "/")
	return &authorizationv1.ResourceAttributes{
		Verb: p.Verb, Group: p.Group, Resource: resource, Subresource: sub, Name: p.Name, Namespace: p.Namespace,
	}
}

// StandbyNamespace returns the namespace of the standby pods, given Tenon's own. The chart derives the same name.
func StandbyNamespace(own string) string { return fmt.Sprintf("%.55s-standby", own) }

// WorkerNamespace returns the namespace of the workers, given Tenon's own. The chart derives the same name.
func WorkerNamespace(own string) string { return fmt.Sprintf("%.55s-workers", own) }
