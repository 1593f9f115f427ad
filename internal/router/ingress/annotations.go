package ingress

import (
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

const (
	maxAnnotations, maxValue = 64, 4 << 10

	nginx           = "nginx.ingress.kubernetes.io/"
	classAnnotation = "kubernetes.io/ingress.class"
)

// valueRule says what an annotation's value must look like. Ingress controllers paste values into their own
// configuration, so no rule allows a quote, a brace, a semicolon or a line break.
type valueRule struct {
	fits    func(string) bool
	example string
	// wide marks an annotation that acts on all of a host, or lets a path match more than it seems to.
	wide bool
}

func matching(expression, example string) valueRule {
	return valueRule{fits: regexp.MustCompile("^(?:" + expression + ")$").MatchString, example: example}
}

func listOf(item, example string) valueRule { return matching(item+"(?:, ?"+item+")*", example) }

func (f valueRule) hostWide() valueRule {
	f.wide = true
	return f
}

var (
	boolean = matching("true|false", "true")
	onOff   = matching("on|off", "off")
	number  = matching("[0-9]{1,7}", "60")
	tokens  = listOf(`[A-Za-z0-9_*-]+`, "GET, POST")
	origins = listOf(`(?:\*|https?://(?:\*\.)?[A-Za-z0-9.-]+(?::[0-9]{1,5})?)`, "https://app.example.com")
	ranges  = valueRule{fits: areRanges, example: "192.0.2.0/24, 198.51.100.7"}

	// safe holds the annotations that every tenant may use.
	safe = map[string]valueRule{
		classAnnotation: matching(`[a-z0-9]([-a-z0-9./]{0,251}[a-z0-9])?`, "nginx"),

		nginx + "proxy-body-size":         matching("[0-9]{1,10}[kKmMgG]?", "8m"),
		nginx + "proxy-connect-timeout":   number,
		nginx + "proxy-read-timeout":      number,
		nginx + "proxy-send-timeout":      number,
		nginx + "proxy-buffering":         onOff,
		nginx + "proxy-request-buffering": onOff,
		nginx + "ssl-redirect":            boolean,
		nginx + "force-ssl-redirect":      boolean,
		nginx + "limit-rps":               number,
		nginx + "limit-rpm":               number,
		nginx + "limit-connections":       number,
		nginx + "whitelist-source-range":  ranges,
		nginx + "allowlist-source-range":  ranges,
		nginx + "denylist-source-range":   ranges,

		nginx + "enable-cors":            boolean,
		nginx + "cors-allow-credentials": boolean,
		nginx + "cors-max-age":           number,
		nginx + "cors-allow-origin":      origins,
		nginx + "cors-allow-methods":     tokens,
		nginx + "cors-allow-headers":     tokens,
		nginx + "cors-expose-headers":    tokens,

		nginx + "rewrite-target": matching(`/(?:[A-Za-z0-9/._~-]|\$[0-9])*`, "/$1").hostWide(),
		nginx + "use-regex":      boolean.hostWide(),

		"traefik.ingress.kubernetes.io/router.tls": boolean,
	}

	// accessAnnotations matches the names of the annotations that keep callers out.
	accessAnnotations = regexp.MustCompile(
		`auth|source-range|whitelist|allowlist|denylist|inbound-cidrs|security-groups|modsecurity|middlewares|plugins`)
	// exposureAnnotations matches the names of those that may keep an Ingress off the internet.
	exposureAnnotations = regexp.MustCompile(`(entrypoints|/scheme|ingress\.class)$`)
)

func areRanges(text string) bool {
	for item := range strings.SplitSeq(text, ",") {
		item = strings.Trim(item, " ")
		address, err := netip.ParseAddr(item)
		if _, prefixErr := netip.ParsePrefix(item); prefixErr != nil && (err != nil || address.Zone() != "") {
			return false
		}
	}
	return true
}

// setAnnotations keeps the annotations that the tenant may use, and adds a note for each other. Leaving out one that
// protects the route would open the route to everyone, so that refuses the whole Ingress instead.
func (d *draft) setAnnotations(asked map[string]string, policy Policy) error {
	if len(asked) > maxAnnotations {
		return fmt.Errorf("it has %d annotations, and can have %d", len(asked), maxAnnotations)
	}
	d.annotations = map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(asked)) {
		switch problem := d.problem(name, asked[name], policy); {
		case problem == "":
			d.annotations[name] = asked[name]
		case accessAnnotations.MatchString(name), exposureAnnotations.MatchString(name):
			const message = "the annotation %.100q %s. " +
				"Without it the route might be open to more callers than was meant"
			return fmt.Errorf(message, name, problem)
		default:
			d.notes = append(d.notes, fmt.Sprintf("The annotation %.100q is left out: it %s.", name, problem))
		}
	}
	return nil
}

// problem returns why an annotation cannot be used, or "".
func (d *draft) problem(name, value string, policy Policy) string {
	const ask = "; the operator can add it to the plan's ingress.annotations"
	f, known := safe[name]
	listed := slices.Contains(policy.Plan.Ingress.Annotations, name)
	switch {
	case strings.HasPrefix(name, ownPrefix), strings.Contains(name, "snippet"):
		return "is never allowed"
	case !known && !listed:
		return "is not allowed" + ask
	case len(value) > maxValue || strings.ContainsFunc(value, unicode.IsControl):
		return "must be one line of at most 4 KiB"
	case known && !f.fits(value):
		return fmt.Sprintf("must have a value such as %q", f.example)
	case f.wide && d.shared && !listed:
		return "would act on other tenants' routes of this host" + ask
	case name == classAnnotation && policy.Class != "" && value != policy.Class && !listed:
		return fmt.Sprintf("can only be %q%s", policy.Class, ask)
	case d.sharedSecret && (strings.Contains(name, "cert-manager.io/") || strings.HasSuffix(name, "/tls-acme")):
		return "would have a certificate written to a Secret that tenants share"
	}
	return ""
}
