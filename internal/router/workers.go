package router

import (
	"net/http"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/auth"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/httpserve"
)

// Workers knows the addresses of the workers.
type Workers interface {
	// Worker returns the UID of the worker's pod at a request's remote address, or "".
	Worker(remoteAddr string) types.UID
}

// AdmitWorkers stands in front of [Router.ByOrigin], on a listener that [httpserve.Clients] guards. A connection on
// which a worker has shown an [auth.Pass] is that tenant's for good. Any other request from a worker's address may be
// any of its tenants', so it is the public's, and never a trusted proxy's. key is the installation's.
func (r *Router) AdmitWorkers(workers Workers, key []byte, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		switch shown := passOf(req); {
		case shown.Tenant != "" && !r.serves(shown):
			refuseWorker(w, http.StatusForbidden, "the caller's namespace is no longer a tenant")
		case shown.Tenant != "":
			next.ServeHTTP(w, req)
		case req.URL.Path == auth.PassPath && req.Header[auth.PassHeader] != nil:
			r.takePass(w, req, key, workers.Worker(req.RemoteAddr))
		default:
			if len(r.opts.Proxies) > 0 && workers.Worker(req.RemoteAddr) != "" {
				dropForwardingHeaders(req.Header)
			}
			next.ServeHTTP(w, req)
		}
	})
}

// takePass gives the connection to the tenant of the request's pass, if that is the pass of the worker that sent it.
func (r *Router) takePass(w http.ResponseWriter, req *http.Request, key []byte, worker types.UID) {
	pass, valid := auth.ReadPass(key, worker, req.Header.Get(auth.PassHeader))
	switch {
	case worker == "":
		refuseWorker(w, http.StatusForbidden, "the router knows no worker at "+req.RemoteAddr)
	case !valid:
		refuseWorker(w, http.StatusForbidden, "the pass is not this worker's")
	case !r.serves(pass):
		refuseWorker(w, http.StatusForbidden, "the router does not serve the tenant")
	case !httpserve.SetOwner(req, pass):
		refuseWorker(w, http.StatusNotImplemented, "this listener takes no passes")
	default:
		w.WriteHeader(http.StatusNoContent)
	}
}

// passOf returns the pass that was shown on the request's connection, or the zero value.
func passOf(req *http.Request) auth.Pass {
	pass, _ := httpserve.Owner(req).(auth.Pass)
	return pass
}

// serves reports whether the pass is for a tenant of today, and not for an earlier namespace of its name.
func (r *Router) serves(pass auth.Pass) bool {
	l := r.tenants.limitsOf(pass.Tenant)
	return l != nil && l.tenant.UID == pass.UID
}

func refuseWorker(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Connection", "close")
	(&apierror.Error{Status: status, Message: message}).Write(w)
}

// dropForwardingHeaders removes all that a trusted proxy would be believed about.
func dropForwardingHeaders(header http.Header) {
	for name := range header {
		if name == "Forwarded" || isForged(name, false) {
			delete(header, name)
		}
	}
}
