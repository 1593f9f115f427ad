package ingress

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/call/route"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

const maxPath = 1024

// Policy is the operator's policy for one tenant's Ingresses.
type Policy struct {
	Plan *plan.Plan
	// Domain gives the tenant the host <namespace>.<Domain>.
	Domain string
	// Class is blank for the cluster's default.
	Class string

	hosts operatorHosts
}

// draft is an Ingress as one trigger and the operator's policy decide it, before conflicts between tenants are
// resolved.
type draft struct {
	// host is blank for an Ingress that matches every host.
	host string
	// own is set if host is the tenant's own. shared is set if tenants share the host, and each holds only its paths
	// there. Any other host is held whole by one tenant.
	own, shared bool
	path        string
	// literal is the start of every request path that path matches. exact is set if the trigger wants only that one
	// path.
	literal string
	exact   bool
	// ownPath is set if path comes from the trigger's route, and not from its ingressconfig.
	ownPath     bool
	annotations map[string]string
	secret      string
	// sharedSecret is set if the plan gives the TLS Secret to all its tenants.
	sharedSecret bool
	// notes tell the tenant how the Ingress differs from what the trigger asked for.
	notes []string
}

// WithForeignIngresses returns the policy for a cluster that has these Ingresses outside Tenon's namespace.
func (t Policy) WithForeignIngresses(others []*networkingv1.Ingress) Policy {
	t.hosts = newOperatorHosts()
	for _, ingress := range others {
		t.hosts.addForeign(ingress)
	}
	return t
}

// Preview returns how a trigger's Ingress would differ from what it asks for, or why
// it would get none, as far as that does not depend on other tenants.
func Preview(trigger *fissionv1.HTTPTrigger, policy Policy) (notes []string, refusal error) {
	d, err := newDraft(trigger, policy)
	if err != nil {
		return nil, err
	}
	return d.notes, nil
}

func newDraft(trigger *fissionv1.HTTPTrigger, policy Policy) (*draft, error) {
	if trigger.Validate() != nil {
		return nil, errors.New("the trigger itself is invalid")
	}
	spec, config := &trigger.Spec, &trigger.Spec.IngressConfig
	d := &draft{host: spec.Host}
	var path string
	if config.Host != "" && config.Path != "" {
		path = config.Path
		if config.Host != "*" { // with *, the trigger's own host stays, since its route matches no other
			d.host = config.Host
		}
	} else if config.Path != "" || (config.Host != "" && config.Host != "*" && config.Host != spec.Host) {
		d.notes = append(d.notes, "ingressconfig's host and path count only together, so it has the trigger's.")
	}
	if err := d.setHost(trigger.Namespace, policy); err != nil {
		return nil, err
	}
	if err := d.setPath(spec, path); err != nil {
		return nil, err
	}
	if err := d.setSecret(trigger.Namespace, config.TLS, policy); err != nil {
		return nil, err
	}
	if err := d.setAnnotations(config.Annotations, policy); err != nil {
		return nil, err
	}
	wildcard := wildcardOf(d.host)
	servedByWildcard := policy.hosts.routed[wildcard] && !policy.hosts.routed[d.host]
	if servedByWildcard && d.secret == "" && len(d.annotations) == 0 {
		// The Ingress would add nothing, and some ingress controllers would send the host's other paths nowhere.
		return nil, fmt.Errorf("none is needed, since the operator's for %s serves %s", wildcard, d.host)
	}
	d.exact = d.ownPath && spec.Prefix == "" && d.path == spec.RelativeURL && len(d.annotations) == 0
	return d, nil
}

// setHost decides whether the tenant may have the draft's host. A draft for every host that the tenant may not have
// gets the tenant's own host instead.
func (d *draft) setHost(namespace string, policy Policy) error {
	own := namespace + "." + policy.Domain
	var allowed []string
	if policy.Plan.SharedRoutes {
		allowed = policy.Plan.Ingress.Hosts
	}
	hosts := policy.hosts
	if d.host == "" {
		note := whyNotEveryHost(namespace, allowed, hosts)
		if note == "" {
			d.shared = true
			return nil
		}
		d.host = own
		d.notes = append(d.notes, note)
	}
	taken := hosts.heldOutside(namespace, d.host)
	if d.host != own && !hosts.routed[d.host] { // otherwise the operator has already taken the host from the wildcard
		taken = taken || hosts.heldOutside(namespace, wildcardOf(d.host))
	}
	named := slices.Contains(allowed, d.host)
	byWildcard := slices.ContainsFunc(allowed, func(pattern string) bool { return covers(pattern, d.host) })
	switch {
	case len(validation.IsDNS1123Subdomain(d.host)) > 0:
		return fmt.Errorf("the host %.80q is no DNS name in lower case", d.host)
	case hosts.reserved.covers(d.host):
		return fmt.Errorf("the host %s is the operator's; choose another", d.host)
	case hosts.guarded.covers(d.host):
		return fmt.Errorf("the operator's Ingress serves %s, and keeps some callers out, "+
			"whom another would let in", d.host)
	case d.host == own && route.IsFunctionLabel(namespace):
		return fmt.Errorf("the host %s has the form of a console function's; choose another", d.host)
	case !named && taken:
		return fmt.Errorf("the host %s is another application's; "+
			"choose another, or ask the operator to name it in the plan's ingress.hosts", d.host)
	case d.host == own:
		d.own = true
	case strings.HasSuffix(d.host, "."+policy.Domain):
		return fmt.Errorf("under %s, this tenant has only the host %s", policy.Domain, own)
	case !named && (hosts.named[d.host] || !byWildcard):
		return fmt.Errorf("the tenant's plan does not allow the host %s; "+
			"use %s, or ask the operator to add it to ingress.hosts, with sharedRoutes", d.host, own)
	default:
		d.shared = named || hosts.routed[d.host]
	}
	return nil
}

// whyNotEveryHost returns the note for a tenant that may not have an Ingress without a host, or "" if it may.
func whyNotEveryHost(namespace string, allowed []string, hosts operatorHosts) string {
	const advice = ", so it has the tenant's own; name a host in ingressconfig."
	switch {
	case !slices.Contains(allowed, "*"):
		return "The tenant's plan allows no Ingress for every host, so it has the tenant's own."
	case len(hosts.reserved)+len(hosts.guarded) > 0: // some ingress controllers prefer a longer path to a matching host
		return "An Ingress for every host could take requests for the operator's" + advice
	case hosts.anyHeldOutside(namespace):
		return "An Ingress for every host could take requests for another application's" + advice
	}
	return ""
}

// covers reports whether a wildcard of a plan matches a host. There, * stands for any number of labels.
func covers(pattern, host string) bool {
	suffix, wild := strings.CutPrefix(pattern, "*")
	return wild && strings.HasSuffix(host, suffix)
}

var (
	plainPath = regexp.MustCompile(`^/[A-Za-z0-9/._~%@:,=-]*$`)
	// In an expression, $ may stand only where no ingress controller takes it for a variable.
	expressionPath = regexp.MustCompile(`^/([A-Za-z0-9/._~%@:,=*+?()|^\[\]-]|\\[./dw]|\$[)|])*\$?$`)
)

// setPath sets the path that ingressconfig asks for, or the trigger's own if asked is blank or the same. Ingress
// controllers do not know a route's variables, so the trigger's path is cut before the segment of its first variable.
func (d *draft) setPath(spec *fissionv1.HTTPTriggerSpec, asked string) error {
	own := cmp.Or(spec.Prefix, spec.RelativeURL)
	d.path = asked
	d.ownPath = asked == "" || asked == own
	if d.ownPath {
		pattern, err := route.Parse(own, spec.Prefix != "")
		if err != nil {
			return errors.New("the trigger's own path is invalid")
		}
		d.path = pattern.Literal()
		if d.path != pattern.String() {
			d.path = wholeSegments(d.path)
		}
	}
	d.literal = d.path
	if !plainPath.MatchString(d.path) {
		expression, err := regexp.Compile(d.path[:min(len(d.path), maxPath)])
		if err != nil || d.ownPath || !expressionPath.MatchString(d.path) {
			return fmt.Errorf("the path %.80q cannot be used; set ingressconfig.path to one that starts with /, "+
				"and has only letters, digits, /._~%%@:,=- or a regular expression of those", d.path)
		}
		literal, _ := expression.LiteralPrefix()
		d.literal = wholeSegments(literal)
	}
	if len(d.path) > maxPath || route.Clean(d.literal) != d.literal {
		return fmt.Errorf("the path %.80q must be at most %d bytes, with no // or .. in it", d.path, maxPath)
	}
	return nil
}

func wholeSegments(path string) string {
	return cmp.Or(path[:strings.LastIndexByte(path, '/')+1], "/")
}

// setSecret sets the TLS Secret. A name that the plan does not list gets the tenant's prefix, so a tenant can never
// name one of Tenon's own Secrets, or another tenant's.
func (d *draft) setSecret(namespace, asked string, policy Policy) error {
	prefix := "tls." + namespace + "."
	switch {
	case asked == "":
		return nil
	case slices.Contains(policy.Plan.Ingress.TLSSecrets, asked):
		d.secret, d.sharedSecret = asked, true
	case strings.HasPrefix(asked, prefix):
		d.secret = asked
	default:
		d.secret = prefix + asked
		d.notes = append(d.notes, fmt.Sprintf("The Secret %.80q is not in the plan's ingress.tlsSecrets, "+
			"so it has the tenant's own %.160q, which must be in Tenon's namespace.", asked, d.secret))
	}
	if len(validation.IsDNS1123Subdomain(d.secret)) > 0 {
		return fmt.Errorf("ingressconfig.tls is %.80q, which cannot name a Secret", asked)
	}
	return nil
}

// holding returns what the Ingress keeps from other tenants: a path on a shared host, and otherwise the whole host.
func (d *draft) holding() string {
	if d.shared {
		return d.host + cmp.Or(strings.TrimSuffix(d.literal, "/"), "/")
	}
	return d.host
}
