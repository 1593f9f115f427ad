package router

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/call/route"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// The paths that no trigger can take, on any host.
const (
	HealthPath   = "/router-healthz"
	VersionPath  = "/_version"
	InternalPath = "/fission-function"
)

const prefixLength = 12

// space is where a tenant may route.
type space struct {
	since time.Time
	// shared allows bare paths and custom hosts.
	shared bool
	// prefix is the first segment that a console tenant owns, or "".
	prefix string
	// imported has the times of the claims that an import has brought.
	imported tenant.ImportedClaims
}

// reservedPrefix returns the first segment of path if that has the form of a console tenant's.
func reservedPrefix(path string) string {
	segment, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	if len(segment) != prefixLength || strings.Trim(segment, "0123456789abcdef") != "" {
		return ""
	}
	return segment
}

func isInternal(path string) bool {
	rest, ok := strings.CutPrefix(path, InternalPath)
	return ok && (rest == "" || rest[0] == '/')
}

// ownURL returns where a route is served whatever other tenants do.
func (r *Router) ownURL(rt *route.Route) string {
	host := rt.Tenant + "." + r.opts.Domain
	if _, o := r.ownerOfHost(host); o != tenantOrigin { // there is no domain, or the namespace is named like a function's host
		return "http://router.fission" + rt.Pattern.String()
	}
	if r.opts.Port != 80 {
		host = fmt.Sprintf("%s:%d", host, r.opts.Port)
	}
	return "http://" + host + rt.Pattern.String()
}

// place decides where a route is served. Its verdict is zero if nothing is amiss.
func (r *Router) place(rt *route.Route, s *space) (served, shared bool, v kube.Verdict) {
	literal := rt.Pattern.Literal()
	whole := literal == rt.Pattern.String() // else a variable may continue the last segment
	if !whole {
		literal = literal[:strings.LastIndexByte(literal, '/')+1]
	}
	owner, kind := r.ownerOfHost(rt.Host)
	underDomain := kind != noOrigin
	prefix := reservedPrefix(literal)
	switch {
	case isInternal(literal), whole && !rt.IsPrefix() && (literal == HealthPath || literal == VersionPath):
		return false, false, kube.Problem("Reserved", fmt.Sprintf("The path %s is Tenon's own; choose another.", literal))
	case kind == functionOrigin:
		return false, false, kube.Problem("Reserved", fmt.Sprintf("The host %s has the form of a console function's; choose another, or none.", rt.Host))
	case underDomain && owner != rt.Tenant:
		return false, false, kube.Problem("Reserved", fmt.Sprintf("Under %s, this tenant has only the host %s.%[1]s; use that, or none.", r.opts.Domain, rt.Tenant))
	case !underDomain && rt.Host != "" && s.shared: // every path of a custom host can be claimed
		return true, true, kube.Verdict{}
	case underDomain, prefix != "" && prefix == s.prefix:
		return true, false, kube.Verdict{}
	case prefix != "":
		return true, false, kube.Problem("Reserved", "A first segment of 12 hex digits belongs to a console tenant. This trigger is served only at "+r.ownURL(rt))
	case !s.shared && rt.Host != "":
		return true, false, kube.Problem("OwnSpaceOnly", "The tenant's plan has no custom hosts. This trigger is served only at "+r.ownURL(rt))
	}
	return true, s.shared, kube.Verdict{}
}

// prefixOwners finds a console tenant by its prefix. Should two names share
// one, the older tenant has it.
type prefixOwners struct {
	owners tenant.Table[[]prefixOwner]
	mu     sync.Mutex
}

type prefixOwner struct {
	routes *tenantRoutes
	since  time.Time
}

func (p *prefixOwners) get(prefix string) *tenantRoutes {
	if owners := p.owners.Get(prefix); owners != nil {
		return (*owners)[0].routes
	}
	return nil
}

// set enters or removes t as an owner of s's prefix.
func (p *prefixOwners) set(t *tenantRoutes, s *space, owns bool) {
	if s == nil || s.prefix == "" {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	var owners []prefixOwner
	if old := p.owners.Get(s.prefix); old != nil {
		owners = slices.DeleteFunc(slices.Clone(*old), func(o prefixOwner) bool { return o.routes == t })
	}
	if owns {
		owners = append(owners, prefixOwner{t, s.since})
		slices.SortFunc(owners, func(a, b prefixOwner) int { return a.since.Compare(b.since) })
	}
	if len(owners) == 0 {
		p.owners.Take(s.prefix)
	} else {
		p.owners.Put(s.prefix, &owners)
	}
}
