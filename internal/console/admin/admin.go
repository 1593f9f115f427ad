// Package admin serves the operator, in two ways, and has the client that the CLI uses.
//
// [Server] is the admin listener of every process: health, metrics and the state of tenants. Except for health and
// the metrics that name no tenant, all of it needs a token.
//
// [OperatorAPI] and [Creator] are behind the operator's pages of the web console. They check no token and are on no
// listener of their own: the console signs the operator in, and then reaches them by a call or over mutual TLS.
//
// Both offer the routes of [Editor]. Every change is one to a Namespace, which the operator could make with kubectl.
package admin

import (
	"encoding/json"
	"io"
	"net/http"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// maxRequestBody bounds the JSON of a request that changes a tenant.
const maxRequestBody = 4 << 10

// Tenants is a read-only view of the tenant registry.
type Tenants interface {
	Get(name string) (tenant.Status, bool)
	List() []tenant.Status
}

// Namespaces is the cache of Namespaces.
type Namespaces interface {
	Get(namespace, name string) *corev1.Namespace
}

// AuditFunc writes a change that the operator has made to the audit trail.
type AuditFunc = func(r *http.Request, ns *corev1.Namespace, action, detail string)

// Routes holds handlers for the operator, by their [http.ServeMux] patterns.
type Routes map[string]http.Handler

func readJSON(r *http.Request, into any) error {
	return json.NewDecoder(io.LimitReader(r.Body, maxRequestBody)).Decode(into)
}

// WriteJSON answers with status 200 and a value.
func WriteJSON(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value)
}

// writeNoTenant answers that the name in the request's path is no tenant's.
func writeNoTenant(w http.ResponseWriter, r *http.Request) {
	apierror.New(http.StatusNotFound, "%q is not a tenant; a namespace becomes one with the label %s=true",
		r.PathValue("name"), tenant.Label).Write(w)
}
