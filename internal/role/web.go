package role

import (
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"

	"github.com/tenon-faas/tenon/internal/admin"
	"github.com/tenon-faas/tenon/internal/console"
	"github.com/tenon-faas/tenon/internal/operator"
	"github.com/tenon-faas/tenon/internal/pki"
	"github.com/tenon-faas/tenon/internal/refusal"
	"github.com/tenon-faas/tenon/internal/web"
)

// deskPath is where consoles find the operator's desk, among the leader's services.
const deskPath = "/operator"

func (c *Controller) wireOperator(p *process, all *controllers) {
	steering := admin.Steering{Client: all.cluster.Client, Tenants: all, Plans: c.Policy.Plans, Record: all.trail.RecordOperator}
	steering.AddTo(all.operatorRoutes)
	desk := operator.Desk{Steering: steering, Namespaces: all.cluster.Namespaces, Instances: all.executor, Metrics: p.metrics}
	all.services.Handle(deskPath+"/", http.StripPrefix(deskPath, desk.Handler()))
}

func (c *Console) newSite(p *process, address net.Addr, server *console.Server) *web.Site {
	desk := &httputil.ReverseProxy{
		Transport: p.clientOf(pki.Controller).Transport,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "https", Host: c.ControllerAddr, Path: deskPath})
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) {
			refusal.New(http.StatusServiceUnavailable, "no controller leads just now; try again in a moment, and if that lasts, run tenon doctor").Write(w)
		},
	}
	return web.New(web.Options{Console: server, Desk: desk, Demo: c.Demo(address), OperatorToken: p.token})
}
