package router

import (
	"cmp"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tenon-faas/tenon/internal/auth"
	"github.com/tenon-faas/tenon/internal/base/version"
	"github.com/tenon-faas/tenon/internal/call/async"
	"github.com/tenon-faas/tenon/internal/call/route"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// MaxPath is the longest path that is routed.
const MaxPath = 8 << 10

// newCall takes Tenon's tokens out of the request, and bounds the wait for a body that no function gets to read.
func (r *Router) newCall(w http.ResponseWriter, req *http.Request) *call {
	route.NormalizeEncoding(req.URL)
	c := &call{router: r, w: w, in: req, path: route.PathOf(req.URL), caller: r.opts.Identifier.Identify(req.Header)}
	if req.ContentLength != 0 {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(r.opts.Clients.Timeout))
		c.wait(true)
	}
	return c
}

// ServeHTTP serves the public routes.
func (r *Router) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	r.servePublic(r.newCall(w, req))
}

// ByOrigin returns the router for callers of whom some are known by their address.
func (r *Router) ByOrigin(origin func(remoteAddr string) auth.Caller) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		c, known := r.newCall(w, req), origin(req.RemoteAddr)
		if c.caller = cmp.Or(known, c.caller); known.Tenant != "" {
			r.serveInstance(c)
		} else {
			r.servePublic(c)
		}
	})
}

func (r *Router) servePublic(c *call) {
	if r.serveSystem(c) {
		return
	}
	want := c.wanted()
	label, underDomain := r.labelOf(want.Host)
	prefix := reservedPrefix(want.Path)
	switch {
	case underDomain && route.IsFunctionLabel(label):
		c.enterOrigin(functionOrigin)
		rt, allowed := r.routesOfFunctionHost(label).Match(want, false)
		r.serveRoute(c, rt, allowed)
	case underDomain:
		c.enterOrigin(tenantOrigin)
		r.serveOwn(c, r.tenants.Get(label), want, true)
	case prefix == "" || r.isClaimed(want.Host):
		c.enterOrigin(fissionOrigin)
		r.serveShared(c, want)
	case c.in.Header["Service-Worker"] != nil:
		c.refuse(http.StatusForbidden, "no service worker can run on an origin that tenants share; use the function's app_url")
	default:
		c.enterOrigin(sharedOrigin)
		r.serveOwn(c, r.prefixes.get(prefix), want, false)
	}
}

func (c *call) wanted() route.Request {
	return route.Request{Host: hostOf(c.in), Method: c.in.Method, Path: c.path}
}

func (r *Router) routesOfFunctionHost(label string) route.Table {
	t := r.tenants.Get(route.FunctionNamespace(label))
	if t == nil {
		return nil
	}
	return t.functionRoutes(label)
}

// serveShared serves the bare paths and custom hosts.
func (r *Router) serveShared(c *call, want route.Request) {
	rt, allowed := r.claims.Oldest(want)
	if rt != nil {
		// The claim picks the tenant, whose most specific route then wins.
		if t := r.tenants.Get(rt.Tenant); t == nil {
			rt = nil
		} else if shared := t.tables.Load().shared; len(shared) != 1 || shared[0] != rt {
			rt, allowed = shared.Match(want, false)
		}
	}
	if rt == nil && want.Path == "/" && want.Method == http.MethodGet {
		return // an empty 200, which load balancers' health checks count on
	}
	r.serveRoute(c, rt, allowed)
}

// ForInstance returns the router as t's own functions see it: t's routes and
// functions, and no others. Where a request came in is proof of who sent it.
func (r *Router) ForInstance(t tenant.Tenant) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		c := r.newCall(w, req)
		c.caller = auth.Caller{Tenant: t.Name}
		r.serveInstance(c)
	})
}

func (r *Router) serveInstance(c *call) {
	if c.fromInstance = true; !r.serveSystem(c) {
		r.serveOwn(c, r.tenants.Get(c.caller.Tenant), c.wanted(), true)
	}
}

// RegisterSystem adds to mux only the paths that are Tenon's own.
func (r *Router) RegisterSystem(mux *http.ServeMux) {
	for _, path := range []string{HealthPath, VersionPath, InternalPath + "/", async.RouterPath} {
		mux.HandleFunc(path, func(w http.ResponseWriter, req *http.Request) {
			if c := r.newCall(w, req); !r.serveSystem(c) {
				r.serveRoute(c, nil, nil)
			}
		})
	}
}

func hostOf(req *http.Request) string {
	host := req.Host
	if colon := strings.LastIndexByte(host, ':'); colon > strings.LastIndexByte(host, ']') {
		host = host[:colon]
	}
	return strings.ToLower(strings.TrimSuffix(host, "."))
}

// serveSystem answers what no trigger has a say in, and reports whether it did.
func (r *Router) serveSystem(c *call) bool {
	switch path := c.path; {
	case len(path) > MaxPath:
		c.refuse(http.StatusRequestURITooLong, longPath)
	case route.Clean(path) != path:
		clean := route.Clean(c.in.URL.EscapedPath())
		if query := c.in.URL.RawQuery; query != "" {
			clean += "?" + query
		}
		c.w.Header().Set("Location", clean)
		c.w.WriteHeader(http.StatusMovedPermanently)
	case c.misleadsProxy():
		c.refuse(http.StatusBadRequest, "the path has an encoded .. segment, which the proxy in front may have resolved; send that value in the query")
	case path == HealthPath:
	case r.login != nil && path == r.login.Path && !c.fromInstance:
		r.login.Serve(c.w, c.in, r.opts.Proxies.Client(c.in))
	case path == VersionPath:
		if !c.lockedOut() {
			version.Serve(c.w)
		}
	case isInternal(path):
		r.serveInternal(c)
	default:
		return r.serveResult(c)
	}
	return true
}

// misleadsProxy reports whether the request came through a proxy that may have taken it for one to another path.
// nginx decodes /guarded/..%2Fopen and applies the rules of /open, but passes the path on as it came.
func (c *call) misleadsProxy() bool {
	decoded := c.in.URL.Path
	return decoded != c.path && c.in.Header["X-Forwarded-For"] != nil && strings.Contains(decoded+"/", "/../")
}

func (r *Router) serveOwn(c *call, t *tenantRoutes, want route.Request, anyHost bool) {
	if t == nil {
		r.serveRoute(c, nil, nil)
		return
	}
	rt, allowed := t.tables.Load().own.Match(want, anyHost)
	r.serveRoute(c, rt, allowed)
}

func (r *Router) serveRoute(c *call, rt *route.Route, allowed []string) {
	switch {
	case rt != nil && !c.admit(rt), rt == nil && c.lockedOut():
	case rt != nil:
		c.route, c.namespace, c.function = rt, rt.Tenant, rt.Pick(rand.Int64N)
		covered := rt.Pattern.SplitDecoded(c.path, c.in.URL.Path, c.addParam)
		switch {
		case c.origin == functionOrigin, rt.IsPrefix() && rt.KeepPrefix:
			covered = 0
		case !rt.IsPrefix():
			covered = len(c.path)
		}
		c.run(covered)
	case len(allowed) > 0:
		slices.Sort(allowed)
		c.w.Header().Set("Allow", strings.Join(slices.Compact(allowed), ", "))
		c.refuse(http.StatusMethodNotAllowed, "the route does not take this method")
	default:
		c.refuse(http.StatusNotFound, noRoute)
	}
}

const (
	noRoute  = "no route matches this request"
	longPath = "the path is over the limit of 8 KiB"
)
