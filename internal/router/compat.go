package router

import (
	"context"
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/call/dispatch"
	"github.com/tenon-faas/tenon/internal/call/live"
	"github.com/tenon-faas/tenon/internal/call/route"
	"github.com/tenon-faas/tenon/internal/router/routing"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// This file serves the callers that do not build a routing.Controller yet.

const AuthAnnotation, InternalPath = routing.AuthAnnotation, routing.InternalPath

var Preview = routing.Preview

func (o *Options) fillLegacy() {
	if o.Routes == nil {
		o.controller = routing.NewController(routing.Options{
			Cluster: o.Cluster, Plans: o.Plans, Domain: o.Domain, Port: o.Port, Replica: o.Replica, Log: o.Log,
		})
		o.Routes, o.Tenants = o.controller.Tables(), NewTenants(o.Plans, o.Replica)
	}
}

func (r *Router) Run(ctx context.Context) { r.opts.controller.Run(ctx) }
func (r *Router) Add(ctx context.Context, t tenant.Tenant) error {
	return tenant.All(r.tenants, r.opts.controller).Add(ctx, t)
}
func (r *Router) Remove(ctx context.Context, t tenant.Tenant) error {
	return tenant.All(r.tenants, r.opts.controller).Remove(ctx, t)
}
func (r *Router) Has(c live.Change) bool { return r.opts.controller.Has(c) }
func (r *Router) ClaimedSince(t *fissionv1.HTTPTrigger) (time.Time, bool) {
	return r.opts.controller.ClaimedSince(t)
}
func (r *Router) Lost(rt *route.Route) (route.Request, bool) { return r.opts.controller.Lost(rt) }
func (r *Router) TakeUse() []dispatch.Use                    { return r.tenants.TakeUse() }
func (r *Router) AddPeerUse(u dispatch.Use)                  { r.tenants.AddPeerUse(u) }
func (r *Router) ForgetPeers()                               { r.tenants.ForgetPeers() }
