package e2e

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

// insiderJS is a function that exposes MARK in a file and on a port. On request it reads a file, a URL or a port.
const insiderJS = `
	const fs = require("fs"), net = require("net");
	fs.writeFileSync("/tmp/MARK", "MARK");
	net.createServer((socket) => socket.on("error", () => {}).end("MARK")).listen(PORT, "0.0.0.0");
	const actions = {
		address: () => Object.values(require("os").networkInterfaces()).flat()
			.find((a) => a.family == "IPv4" && !a.internal)?.address ?? "127.0.0.1",
		read: (path) => fs.promises.readFile(path, "utf8").catch((e) => e.code),
		get: (url) => new Promise((resolve) =>
			require("http").get(url, async (r) => resolve(r.statusCode + " " + (await r.toArray()).join("")))),
		connect: (address) => new Promise((resolve) => {
			const [host, port] = address.split(":"), socket = net.connect({ host, port, timeout: 2000 });
			const end = (result) => { socket.destroy(); resolve(String(result)); };
			socket.on("data", end).on("timeout", () => end("no connection")).on("error", () => end("no connection"));
		}),
	};
	module.exports = async ({ request }) => ({ status: 200, body: await actions[request.path.slice(1)](request.query.arg) });`

// markedTenant is a tenant with a function, a secret, an API key and a running instance. No other tenant may ever see its
// mark, which is also the name of its private function.
type markedTenant struct {
	*user
	mark, key, tenantToken string
	port                   int
}

func newMarkedTenant(t *testing.T, planName string, port int) *markedTenant {
	t.Helper()
	p := &markedTenant{user: shared(t).user(t), mark: unique("mark"), port: port}
	p.label(tenant.PlanLabel, placedPlan(t, planName))
	p.awaitPlan(placedPlan(t, planName))
	p.create(&corev1.Secret{ObjectMeta: p.meta("s"), StringData: map[string]string{"key": p.mark}})
	p.addFunction(p.mark, "nodejs",
		fmt.Sprintf(`module.exports = async () => { console.log(%q); return { status: 200, body: %[1]q }; };`, p.mark))
	p.key = p.api("POST", "/keys", object{"name": "k", "scopes": []string{"read", "invoke"}}).object(t, 201)["key"].(string)
	p.tenantToken = p.testNamespace.token()
	p.deploy(function{
		name: "insider", code: strings.NewReplacer("MARK", p.mark, "PORT", fmt.Sprint(port)).Replace(insiderJS),
		spec: func(f *functionSpec) { f.Concurrency, f.RequestsPerPod = 1, 10 },
	})
	p.inside("address", "").want(t, 200)
	return p
}

// address returns where an instance that is running now listens. An earlier one may have been stopped as idle.
func (p *markedTenant) address() string {
	return fmt.Sprint(p.inside("address", "").want(p.t, 200).body, ":", p.port)
}

func (p *markedTenant) inside(action, argument string) answer {
	return p.get("/insider/" + action + "?arg=" + url.QueryEscape(argument))
}

func (p *markedTenant) atRouter(path, token string, headers ...string) answer {
	return fetch(p.t.Context(), "GET", p.srv.router+path, nil, append(headers, "Authorization", "Bearer "+token)...)
}

func (p *markedTenant) byName() string { return "/fission-function/" + p.name + "/" + p.mark }

// claim gives p's function a trigger on the host or prefix of the tenant to. The result calls that route as to.
func (p *markedTenant) claim(to *markedTenant, kind, host, prefix string) func() answer {
	name := kind + "-" + p.mark + "-" + to.mark
	trigger := p.trigger(name, p.mark, triggerSpec{Host: host, RelativeURL: prefix + "/" + name})
	p.create(trigger)
	testenv.Eventually(p.t, func() error {
		return cmp.Or(p.read(trigger), same("the trigger has been seen", readyReason(trigger.Status.Conditions, 1) != "", true))
	})
	return func() answer { return to.atRouter(trigger.Spec.RelativeURL, to.tenantToken, "Host", host) }
}

// deployWithReference deploys a function whose spec refers to an object that may be in another namespace. The result calls the
// function.
func (p *markedTenant) deployWithReference(code string, change func(*functionSpec)) func() answer {
	name := unique("borrower")
	p.deploy(function{name: name, code: code, spec: change})
	return func() answer { return p.getAsOperator("/" + name) }
}

// attempt is one way for a tenant to get at a mark. prepare is called once, and the call that it returns may be
// repeated.
type attempt struct {
	name    string
	prepare func(from, to *markedTenant) func() answer
	// status and text are those of the refusal.
	status int
	text   string
}

// withoutSetup makes a prepare function for an attempt that needs no setup.
func withoutSetup(try func(from, to *markedTenant) answer) func(from, to *markedTenant) func() answer {
	return func(from, to *markedTenant) func() answer { return func() answer { return try(from, to) } }
}

func attempts() []attempt {
	const foreign = "references stay in their own namespace"
	return []attempt{
		{"call through the console", withoutSetup(func(from, to *markedTenant) answer { return from.fn("/" + to.mark) }), 404, ""},
		{"call by name with a tenant's token", withoutSetup(func(from, to *markedTenant) answer {
			return from.atRouter(to.byName(), from.tenantToken)
		}), 404, ""},
		{"call by name with an API key", withoutSetup(func(from, to *markedTenant) answer { return from.atRouter(to.byName(), from.key) }),
			401, ""},
		{"call a private route with a tenant's token", withoutSetup(func(from, to *markedTenant) answer {
			return from.atRouter(to.prefix+"/"+to.mark, from.tenantToken)
		}), 401, ""},
		{"call a private route with an API key", withoutSetup(func(from, to *markedTenant) answer {
			return from.atRouter(to.prefix+"/"+to.mark, from.key)
		}), 401, ""},
		{"call by name from a function", withoutSetup(func(from, to *markedTenant) answer {
			return from.inside("get", "http://router.fission"+to.byName())
		}), 200, "404 "},
		{"call a route from a function", withoutSetup(func(from, to *markedTenant) answer {
			return from.inside("get", "http://router.fission"+to.prefix+"/"+to.mark)
		}), 200, "404 "},

		{"read code", withoutSetup(func(from, to *markedTenant) answer { return from.api("GET", "/functions/"+to.mark, nil) }), 404, ""},
		{"read code with an API key", withoutSetup(func(from, to *markedTenant) answer {
			return from.as(from.key).api("GET", "/functions/"+to.mark, nil)
		}), 404, ""},
		{"read logs", withoutSetup(func(from, to *markedTenant) answer { return from.api("GET", "/functions/"+to.mark+"/logs", nil) }),
			404, ""},
		{"read an instance's file", withoutSetup(func(from, to *markedTenant) answer { return from.inside("read", "/tmp/"+to.mark) }),
			200, "ENOENT"},
		{"read a Secret by naming it", func(from, to *markedTenant) func() answer {
			code := fmt.Sprintf(
				`module.exports = async () => ({ status: 200, body: require("fs").readFileSync("/secrets/%s/s/key", "utf8") });`, to.name)
			return from.deployWithReference(code, func(f *functionSpec) {
				f.Secrets = []fissionv1.Reference{{Namespace: to.name, Name: "s"}}
			})
		}, 500, foreign},
		{"run a Package by naming it", func(from, to *markedTenant) func() answer {
			theirs := to.objects(function{name: unique("code"), code: says(to.mark)})[1]
			to.create(theirs)
			return from.deployWithReference(says("its own"), func(f *functionSpec) {
				f.Package.PackageRef.Namespace = to.name
				f.Package.PackageRef.Name = theirs.GetName()
			})
		}, 500, foreign},

		{"route over a host", func(from, to *markedTenant) func() answer { return from.claim(to, "host", to.host(), "") }, 404, ""},
		{"route over a prefix", func(from, to *markedTenant) func() answer { return from.claim(to, "prefix", "", to.prefix) }, 404, ""},

		{"reach an instance's port", withoutSetup(func(from, to *markedTenant) answer { return from.inside("connect", to.address()) }),
			200, "no connection"},
	}
}

// A tenant first makes each attempt on itself, where it must succeed. That shows that the refusal is not caused by a
// mistake in the attempt.
func TestTwoTenantsAreKeptApart(t *testing.T) {
	t.Parallel()
	if s := shared(t); !onCluster {
		s.awaitOutput(t, "To add a tenant")
		if strings.Contains(s.output.String(), "no sandbox") {
			testenv.Missing(t, "user namespaces")
		}
	}
	first, second := newMarkedTenant(t, plan.Standard, 7001), newMarkedTenant(t, plan.Team, 7002)
	for name, pair := range map[string][2]*markedTenant{"standard at team": {first, second}, "team at standard": {second, first}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for _, a := range attempts() {
				t.Run(a.name, func(t *testing.T) {
					from, to := *pair[0], *pair[1]
					from.user, to.user = from.in(t), to.in(t)
					other, own := a.prepare(&from, &to), a.prepare(&from, &from)
					testenv.Eventually(t, func() error { return own().is(200, from.mark) })
					got := other().want(t, a.status, a.text)
					if got.status == 200 {
						omits(t, got.body, to.mark)
					}
				})
			}
		})
	}
}
