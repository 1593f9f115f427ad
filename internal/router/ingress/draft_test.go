package ingress

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestMain(m *testing.M) {
	testenv.SeedProperties()
	m.Run()
}

type (
	spec   = fissionv1.HTTPTriggerSpec
	config = fissionv1.IngressConfig
)

func triggerIn(namespace, name string, s spec) *fissionv1.HTTPTrigger {
	if s.Prefix == "" && s.RelativeURL == "" {
		s.RelativeURL = "/hello"
	}
	s.Method, s.CreateIngress, s.FunctionReference = "GET", true, fissionv1.FunctionReference{Type: fissionv1.ReferenceByName, Name: "f"}
	return &fissionv1.HTTPTrigger{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: s}
}

func termsOf(ingress plan.Ingress) Policy {
	return Policy{Plan: &plan.Plan{SharedRoutes: true, Ingress: ingress}, Domain: "fn.test"}
}

func anyHost() Policy { return termsOf(plan.Ingress{Hosts: []string{"*"}}) }

// outcome is a draft or its refusal in one line.
func outcome(s spec, policy Policy) string {
	d, err := newDraft(triggerIn("acme", "t", s), policy)
	if err != nil {
		return "refused: " + err.Error()
	}
	return fmt.Sprintf("host=%s path=%s shared=%t secret=%s annotations=%v notes=%q",
		d.host, d.path, d.shared, d.secret, slices.Sorted(maps.Keys(d.annotations)), d.notes)
}

func expect(t *testing.T, s spec, policy Policy, want ...string) {
	t.Helper()
	got := outcome(s, policy)
	for _, part := range want {
		if !strings.Contains(got, part) {
			t.Errorf("%+v:\ngot  %s\nwant %s", s, got, part)
		}
	}
}

func at(host, path string) spec { return spec{IngressConfig: config{Host: host, Path: path}} }

func TestHosts(t *testing.T) {
	standard := Policy{Plan: plan.Builtin(0)[plan.Standard], Domain: "fn.test"}
	team := Policy{Plan: plan.Builtin(0)[plan.Team], Domain: "fn.test"}
	expect(t, at("*", "/hello"), team, "host= path=/hello shared=true", "notes=[]")
	expect(t, at("*", "/hello"), standard, "host=acme.fn.test ", "allows no Ingress for every host")
	expect(t, spec{Host: "shop.test", IngressConfig: config{Host: "*", Path: "/hello"}}, team,
		"host=shop.test path=/hello shared=false", "notes=[]")
	expect(t, spec{Host: "shop.test", IngressConfig: config{Host: "other.test"}}, team, "host=shop.test ", "only together")
	expect(t, at("acme.fn.test", "/a"), standard, "host=acme.fn.test path=/a", "notes=[]")
	expect(t, at("shop.test", "/a"), standard, "refused", "does not allow the host")
	for _, host := range []string{"other.fn.test", "www.acme.fn.test"} {
		expect(t, at(host, "/a"), team, "refused", "only the host acme.fn.test")
	}
	for _, host := range []string{"*.test", "Shop.test", "shop.test.", "shop.test:80", "a b"} {
		expect(t, at(host, "/a"), team, "refused", "no DNS name")
	}

	listed := termsOf(plan.Ingress{Hosts: []string{"*.shop.test", "api.test"}})
	expect(t, at("eu.shop.test", "/a"), listed, "shared=false")
	expect(t, at("api.test", "/a"), listed, "shared=true")
	expect(t, at("shop.test", "/a"), listed, "refused")
	expect(t, at("myshop.test", "/a"), listed, "refused")
	listed.Plan.SharedRoutes = false
	expect(t, at("api.test", "/a"), listed, "refused")
}

func TestTheOperatorsHosts(t *testing.T) {
	policy := anyHost()
	policy.hosts = newOperatorHosts()
	policy.hosts.named["theirs.test"] = true
	ingress := func(host, service string, labels map[string]string) *networkingv1.Ingress {
		r := &request{trigger: triggerIn("a", "b", spec{}), draft: &draft{host: host}}
		made := r.object("tenon", "")
		made.Labels, made.Spec.Rules[0].HTTP.Paths[0].Backend.Service.Name = labels, service
		return made
	}
	policy.hosts.addOperators(ingress("api.test", routerService, nil))
	policy.hosts.addOperators(ingress("left.test", routerService, map[string]string{namespaceLabel: "acme"}))
	expect(t, at("api.test", "/a"), policy, "shared=true")
	expect(t, at("left.test", "/a"), policy, "shared=false")
	expect(t, at("theirs.test", "/a"), policy, "refused", "does not allow")
	expect(t, at("*", "/a"), policy, "host= ")

	policy.hosts.addOperators(ingress("*.fn.test", routerService, nil))
	expect(t, at("acme.fn.test", "/a"), policy, "refused", "none is needed")
	expect(t, annotated("acme.fn.test", nginx+"limit-rps", "5"), policy, "host=acme.fn.test ")

	office := ingress("*.office.test", routerService, nil)
	office.Annotations[nginx+"allowlist-source-range"] = "192.0.2.0/24"
	policy.hosts.addOperators(office)
	expect(t, annotated("a.office.test", nginx+"limit-rps", "5"), policy, "refused", "keeps some callers out")

	policy.hosts.addOperators(ingress("*.apps.test", "other", nil))
	policy.hosts.addOperators(ingress("acme.fn.test", "tenon-console", nil))
	policy.hosts.addOperators(ingress("console.test", "tenon-console", nil))
	for _, host := range []string{"console.test", "wiki.apps.test", "acme.fn.test", "*"} {
		expect(t, at(host, "/a"), policy, "refused", "is the operator's")
	}
}

func TestAnotherApplicationsHostIsRefused(t *testing.T) {
	policy := termsOf(plan.Ingress{Hosts: []string{"*", "named.test"}})
	var others []*networkingv1.Ingress
	learn := func(namespace, host string, labels map[string]string, certified ...string) {
		others = append(others, &networkingv1.Ingress{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Labels: labels},
			Spec: networkingv1.IngressSpec{
				Rules: []networkingv1.IngressRule{{Host: host}}, TLS: []networkingv1.IngressTLS{{Hosts: certified}},
			},
		})
		policy = policy.WithForeignIngresses(others)
	}
	learn("acme", "mine.test", nil)
	learn("fission", "left.test", map[string]string{namespaceLabel: "acme"})
	learn("fallback", "", nil)
	expect(t, at("*", "/a"), policy, "host= ")

	expect(t, at("shop-fn0123456789abcdef.fn.test", "/a"), policy, "refused", "only the host acme.fn.test")

	learn("wiki", "wiki.test", nil, "www.wiki.test", "*.test")
	learn("wiki", "named.test", nil)
	learn("previews", "*.previews.test", nil)
	learn("previews", "*.fn.test", nil)
	learn("other-tenon", "theirs.test", map[string]string{namespaceLabel: "acme", TenantLabel: "acme"})
	for _, host := range []string{"wiki.test", "www.wiki.test", "a.previews.test", "theirs.test"} {
		expect(t, at(host, "/a"), policy, "refused", "another application's")
	}
	for _, host := range []string{"mine.test", "left.test", "named.test", "free.test", "acme.fn.test"} {
		expect(t, at(host, "/a"), policy, "host="+host+" ")
	}
	expect(t, at("*", "/a"), policy, "host=acme.fn.test ", "another application's")
}

func TestPaths(t *testing.T) {
	expect(t, spec{RelativeURL: "/users/{id}/cart"}, anyHost(), "path=/users/ ")
	expect(t, spec{RelativeURL: "/v{n:[0-9]+}", IngressConfig: config{Host: "*", Path: "/v{n:[0-9]+}"}}, anyHost(), "path=/ ")
	expect(t, spec{RelativeURL: "/ignored", Prefix: "api"}, anyHost(), "path=/api ")
	for path, literal := range map[string]string{
		"/a.json": "/a.json", "/shop(/|$)(.*)": "/", "/shop/(.*)": "/shop/", "/shop/*": "/", "/shop/a|/b": "/", `/a/b\.c$`: "/a/",
	} {
		d, err := newDraft(triggerIn("acme", "t", at("shop.test", path)), anyHost())
		if err != nil || d.path != path || d.literal != literal {
			t.Errorf("%s: got %+v, %v; want it to start with %s", path, d, err, literal)
		}
	}
	for _, path := range []string{
		"a", "/a b", "/a\n", `/a"`, "/a;", "/a{1}", "/$host", "/a(", "/a/../b", "//a", "/a#", `/a\`, "/" + strings.Repeat("a", maxPath),
	} {
		expect(t, at("shop.test", path), anyHost(), "refused", "the path")
	}
}

func TestSecrets(t *testing.T) {
	const issuer = "cert-manager.io/cluster-issuer"
	policy := termsOf(plan.Ingress{TLSSecrets: []string{"wildcard"}, Annotations: []string{issuer}})
	with := func(secret string) spec {
		return spec{Host: "acme.fn.test", IngressConfig: config{TLS: secret, Annotations: map[string]string{issuer: "acme"}}}
	}
	expect(t, with("wildcard"), policy, "secret=wildcard annotations=[]", "a Secret that tenants share")
	expect(t, with("tls.acme.shop"), policy, "secret=tls.acme.shop annotations=["+issuer+"] notes=[]")
	expect(t, with("tenon-credentials"), policy, "secret=tls.acme.tenon-credentials ", "not in the plan's")
	expect(t, with("tls.other.shop"), policy, "secret=tls.acme.tls.other.shop ")
	expect(t, with("other/shop"), policy, "refused", "cannot name a Secret")
}

func annotated(host, name, value string) spec {
	return spec{Host: host, IngressConfig: config{Annotations: map[string]string{name: value}}}
}

func TestAnnotations(t *testing.T) {
	policy := anyHost()
	policy.Class = "public"
	for name, f := range safe {
		if name != classAnnotation {
			expect(t, annotated("shop.test", name, f.example), policy, "annotations=["+name+"] notes=[]")
		}
		for _, tail := range []string{";", "\n", `"`, " x y", "}", "${a}"} {
			if got := outcome(annotated("shop.test", name, f.example+tail), policy); strings.Contains(got, "annotations=["+name) {
				t.Errorf("%s takes %q", name, f.example+tail)
			}
		}
	}
	expect(t, annotated("shop.test", nginx+"server-alias", "other.test"), policy, "annotations=[]", "ingress.annotations")
	expect(t, annotated("", nginx+"use-regex", "true"), policy, "annotations=[]", "other tenants' routes")
	expect(t, annotated("shop.test", classAnnotation, "public"), policy, "notes=[]")
	for name, value := range map[string]string{
		nginx + "auth-url": "https://a.test", nginx + "allowlist-source-range": "everyone", classAnnotation: "internal",
	} {
		expect(t, annotated("shop.test", name, value), policy, "refused", "open to more callers")
	}

	policy.Plan.Ingress.Annotations = []string{
		nginx + "auth-url", nginx + "use-regex", nginx + "server-snippet", sinceAnnotation, classAnnotation,
	}
	expect(t, annotated("shop.test", nginx+"auth-url", "https://a.test"), policy, "notes=[]")
	expect(t, annotated("shop.test", nginx+"auth-url", "https://a.test\n"), policy, "refused", "one line")
	expect(t, annotated("shop.test", classAnnotation, "internal"), policy, "notes=[]")
	expect(t, annotated("", nginx+"use-regex", "true"), policy, "notes=[]")
	expect(t, annotated("shop.test", nginx+"server-snippet", "a"), policy, "annotations=[]", "never allowed")
	expect(t, annotated("shop.test", sinceAnnotation, "2001-01-01T00:00:00Z"), policy, "annotations=[]", "never allowed")

	many := spec{IngressConfig: config{Annotations: map[string]string{}}}
	for i := range maxAnnotations + 1 {
		many.IngressConfig.Annotations[fmt.Sprint(i)] = ""
	}
	expect(t, many, policy, "refused", "can have 64")
}

func TestARepairKeepsWhatOthersAdded(t *testing.T) {
	object := func(annotations map[string]string) *networkingv1.Ingress {
		return (&request{trigger: triggerIn("acme", "t", spec{}), draft: &draft{path: "/", annotations: annotations}}).object("tenon", "")
	}
	found := object(map[string]string{"was": "asked for", "is": "changed"})
	found.Annotations["controller"], found.Spec.IngressClassName, found.Spec.Rules = "its own", new("default"), nil
	got := merged(found, object(map[string]string{"is": "asked for"}))
	a := got.Annotations
	annotationsMerged := a["was"] == "" && a["is"] == "asked for" && a["controller"] == "its own"
	if !annotationsMerged || len(got.Spec.Rules) != 1 || *got.Spec.IngressClassName != "default" {
		t.Errorf("got %+v", got)
	}
}

// checkPath fails for an accepted path that could end a string or a block, or that
// matches a request outside what is checked against others' claims.
func checkPath(t rapid.TB, path, request string) {
	d, err := newDraft(triggerIn("acme", "t", at("shop.test", path)), anyHost())
	if err != nil || plainPath.MatchString(d.path) {
		return
	}
	if strings.ContainsAny(d.path, "\"'{};# \n") {
		t.Fatalf("%q is accepted", path)
	}
	where := regexp.MustCompile(d.path).FindStringIndex(request)
	if where != nil && where[0] == 0 && !strings.HasPrefix(request, d.literal) {
		t.Fatalf("%q matches %q, outside %q", path, request, d.literal)
	}
}

func TestAnExpressionStaysUnderItsLiteral(t *testing.T) {
	pieces := func(all ...string) *rapid.Generator[[]string] { return rapid.SliceOfN(rapid.SampledFrom(all), 0, 6) }
	rapid.Check(t, func(t *rapid.T) {
		path := pieces("a", "b", "/", "a/", "|", "?", "*", ".", "(a|/)", "(?i)", "$", "^", ";", `\.`).Draw(t, "path")
		checkPath(t, "/"+strings.Join(path, ""), "/"+strings.Join(pieces("a", "b", "/").Draw(t, "request"), ""))
	})
}

func FuzzPath(f *testing.F) {
	for _, path := range []string{"/a", "/a/(.*)", "/a/b|/c", "/a/b?", "/(a)/b", "/a/$", "/a/(?i)b"} {
		f.Add(path, "c")
	}
	f.Fuzz(func(t *testing.T, path, request string) { checkPath(t, path, "/"+request) })
}
