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

// Terms are what the operator allows one tenant's Ingresses.
type Terms struct {
	Plan *plan.Plan
	// Domain gives the tenant the host <namespace>.<Domain>.
	Domain string
	// Class is blank for the cluster's default.
	Class string

	hosts operatorHosts
}

// draft is an Ingress as far as one trigger and the operator decide it.
type draft struct {
	// host is blank for any.
	host string
	// own is set for the tenant's own host. On a shared one it can hold paths, and any other it holds whole.
	own, shared bool
	path        string
	// literal starts every path that path matches, and exact is set if that is all that the trigger wants.
	literal string
	exact   bool
	// ownPath is set if path is the trigger's.
	ownPath     bool
	annotations map[string]string
	secret      string
	// sharedSecret is set for one that the plan gives to all its tenants.
	sharedSecret bool
	// notes say how it differs from what was asked for.
	notes []string
}

// Beside returns the terms in a cluster that has these Ingresses outside Tenon's namespace.
func (t Terms) Beside(others []*networkingv1.Ingress) Terms {
	t.hosts = newOperatorHosts()
	for _, ingress := range others {
		t.hosts.learnForeign(ingress)
	}
	return t
}

// Preview returns how a trigger's Ingress would differ from what it asks for, or why
// it would get none, as far as that does not depend on other tenants.
func Preview(trigger *fissionv1.HTTPTrigger, terms Terms) (notes []string, refusal error) {
	d, err := newDraft(trigger, terms)
	if err != nil {
		return nil, err
	}
	return d.notes, nil
}

func newDraft(trigger *fissionv1.HTTPTrigger, terms Terms) (*draft, error) {
	if trigger.Validate() != nil {
		return nil, errors.New("the trigger itself is invalid")
	}
	spec, config := &trigger.Spec, &trigger.Spec.IngressConfig
	d := &draft{host: spec.Host}
	var path string
	if config.Host != "" && config.Path != "" {
		if path = config.Path; config.Host != "*" { // a trigger with a host is served at no other
			d.host = config.Host
		}
	} else if config.Path != "" || (config.Host != "" && config.Host != "*" && config.Host != spec.Host) {
		d.notes = append(d.notes, "ingressconfig's host and path count only together, so it has the trigger's.")
	}
	if err := cmp.Or(d.place(trigger.Namespace, terms), d.setPath(spec, path), d.setSecret(trigger.Namespace, config.TLS, terms)); err != nil {
		return nil, err
	}
	if err := d.sift(config.Annotations, terms); err != nil {
		return nil, err
	}
	if wildcard := wildcardOf(d.host); terms.hosts.routed[wildcard] && !terms.hosts.routed[d.host] && d.secret == "" && len(d.annotations) == 0 {
		// It would add nothing, and some ingress controllers would send the host's other paths nowhere.
		return nil, fmt.Errorf("none is needed, since the operator's for %s serves %s", wildcard, d.host)
	}
	d.exact = d.ownPath && spec.Prefix == "" && d.path == spec.RelativeURL && len(d.annotations) == 0
	return d, nil
}

// place decides whether the tenant may ask for the host.
func (d *draft) place(namespace string, terms Terms) error {
	own, allowed := namespace+"."+terms.Domain, terms.Plan.Ingress.Hosts
	if !terms.Plan.SharedRoutes {
		allowed = nil
	}
	switch {
	case d.host != "":
	case !slices.Contains(allowed, "*"):
		d.host, d.notes = own, append(d.notes, "The tenant's plan allows no Ingress for every host, so it has the tenant's own.")
	case len(terms.hosts.reserved)+len(terms.hosts.guarded) > 0: // some ingress controllers put a longer path before a matching host
		d.host, d.notes = own, append(d.notes, "An Ingress for every host could take requests for the operator's, so it has the tenant's own; name a host in ingressconfig.")
	case terms.hosts.anyHeldOutside(namespace):
		d.host, d.notes = own, append(d.notes, "An Ingress for every host could take requests for another application's, so it has the tenant's own; name a host in ingressconfig.")
	default:
		d.shared = true
		return nil
	}
	_, functionLike := route.NamespaceOfLabel(namespace)
	taken := terms.hosts.heldOutside(namespace, d.host)
	if d.host != own && !terms.hosts.routed[d.host] { // else the operator has already taken it from the wildcard
		taken = taken || terms.hosts.heldOutside(namespace, wildcardOf(d.host))
	}
	switch named := slices.Contains(allowed, d.host); {
	case len(validation.IsDNS1123Subdomain(d.host)) > 0:
		return fmt.Errorf("the host %.80q is no DNS name in lower case", d.host)
	case terms.hosts.reserved.covers(d.host):
		return fmt.Errorf("the host %s is the operator's; choose another", d.host)
	case terms.hosts.guarded.covers(d.host):
		return fmt.Errorf("the operator's Ingress serves %s, and keeps some callers out, whom another would let in", d.host)
	case d.host == own && functionLike:
		return fmt.Errorf("the host %s has the form of a console function's; choose another", d.host)
	case !named && taken:
		return fmt.Errorf("the host %s is another application's; choose another, or ask the operator to name it in the plan's ingress.hosts", d.host)
	case d.host == own:
		d.own = true
	case strings.HasSuffix(d.host, "."+terms.Domain):
		return fmt.Errorf("under %s, this tenant has only the host %s", terms.Domain, own)
	case !named && (terms.hosts.named[d.host] || !slices.ContainsFunc(allowed, func(pattern string) bool { return covers(pattern, d.host) })):
		return fmt.Errorf("the tenant's plan does not allow the host %s; use %s, or ask the operator to add it to ingress.hosts, with sharedRoutes", d.host, own)
	default:
		d.shared = named || terms.hosts.routed[d.host]
	}
	return nil
}

func covers(pattern, host string) bool {
	suffix, wild := strings.CutPrefix(pattern, "*")
	return wild && strings.HasSuffix(host, suffix)
}

var (
	plainPath = regexp.MustCompile(`^/[A-Za-z0-9/._~%@:,=-]*$`)
	// In an expression, $ may stand only where no ingress controller takes it for a variable.
	expressionPath = regexp.MustCompile(`^/([A-Za-z0-9/._~%@:,=*+?()|^\[\]-]|\\[./dw]|\$[)|])*\$?$`)
)

// setPath takes the trigger's if asked is blank or the same. No ingress controller
// knows its variables, so that ends where the first one starts.
func (d *draft) setPath(spec *fissionv1.HTTPTriggerSpec, asked string) error {
	own := cmp.Or(spec.Prefix, spec.RelativeURL)
	if d.path, d.ownPath = asked, asked == "" || asked == own; d.ownPath {
		pattern, err := route.Parse(own, spec.Prefix != "")
		if err != nil {
			return errors.New("the trigger's own path is invalid")
		}
		if d.path = pattern.Literal(); d.path != pattern.String() {
			d.path = wholeSegments(d.path)
		}
	}
	if d.literal = d.path; !plainPath.MatchString(d.path) {
		expression, err := regexp.Compile(d.path[:min(len(d.path), maxPath)])
		if err != nil || d.ownPath || !expressionPath.MatchString(d.path) {
			return fmt.Errorf("the path %.80q cannot be used; set ingressconfig.path to one that starts with /, and has only letters, digits, /._~%%@:,=- or a regular expression of those", d.path)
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

// setSecret never lets a tenant name a Secret that is not for it: one of Tenon's own, or another tenant's.
func (d *draft) setSecret(namespace, asked string, terms Terms) error {
	prefix := "tls." + namespace + "."
	switch {
	case asked == "":
		return nil
	case slices.Contains(terms.Plan.Ingress.TLSSecrets, asked):
		d.secret, d.sharedSecret = asked, true
	case strings.HasPrefix(asked, prefix):
		d.secret = asked
	default:
		d.secret = prefix + asked
		d.notes = append(d.notes, fmt.Sprintf("The Secret %.80q is not in the plan's ingress.tlsSecrets, so it has the tenant's own %.160q, which must be in Tenon's namespace.", asked, d.secret))
	}
	if len(validation.IsDNS1123Subdomain(d.secret)) > 0 {
		return fmt.Errorf("ingressconfig.tls is %.80q, which cannot name a Secret", asked)
	}
	return nil
}

// holding is what the Ingress holds against other tenants.
func (d *draft) holding() string {
	if d.shared {
		return d.host + cmp.Or(strings.TrimSuffix(d.literal, "/"), "/")
	}
	return d.host
}
