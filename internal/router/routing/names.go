package routing

import (
	"strings"

	"github.com/tenon-faas/tenon/internal/call/route"
)

// These paths are Tenon's own on every host, and no trigger can take them.
const (
	HealthPath  = "/router-healthz"
	VersionPath = "/_version"
	// InternalPath, and every path below it, calls a function by its name.
	InternalPath = "/fission-function"
)

// prefixLength is the number of hex digits in a console tenant's path prefix.
const prefixLength = 12

// IsInternalPath reports whether path is [InternalPath] or lies below it.
func IsInternalPath(path string) bool {
	rest, ok := strings.CutPrefix(path, InternalPath)
	return ok && (rest == "" || rest[0] == '/')
}

// TenantPrefix returns the first segment of path if it has the form of a console tenant's prefix, and otherwise "".
// Every such segment is reserved, whether or not a tenant has it.
func TenantPrefix(path string) string {
	segment, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	if len(segment) != prefixLength || strings.Trim(segment, "0123456789abcdef") != "" {
		return ""
	}
	return segment
}

// Domain is the DNS name under which each tenant and each console function has a host. It is blank if the operator
// has set none, and then no host is under it.
type Domain string

// HostKind says whose a host is.
type HostKind uint8

// The kinds of host.
const (
	// OtherHost is any host that is not under the domain.
	OtherHost HostKind = iota
	// TenantHost is <namespace>.<domain>.
	TenantHost
	// FunctionHost is a console function's own host.
	FunctionHost
)

// Label returns the part of host that precedes the domain, and whether host is under the domain at all.
func (d Domain) Label(host string) (label string, under bool) {
	rest, ok := strings.CutSuffix(host, string(d))
	if !ok || d == "" {
		return "", false
	}
	return strings.CutSuffix(rest, ".")
}

// Contains reports whether host is the domain itself or is under it.
func (d Domain) Contains(host string) bool {
	_, under := d.Label(host)
	return under || host == string(d)
}

// Owner returns the namespace that a host belongs to by its name alone. The namespace need not exist.
func (d Domain) Owner(host string) (namespace string, kind HostKind) {
	label, under := d.Label(host)
	switch {
	case !under:
		return "", OtherHost
	case route.IsFunctionLabel(label):
		return route.FunctionNamespace(label), FunctionHost
	}
	return label, TenantHost
}
