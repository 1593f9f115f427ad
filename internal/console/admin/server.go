package admin

import (
	"fmt"
	"net/http"
	"net/http/pprof"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/tenon-faas/tenon/internal/auth"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// The sizes of a page of tenants.
const (
	defaultLimit = 500
	MaxLimit     = 5000
)

// Tokens checks the operator's token, and looks up those of tenants.
type Tokens interface {
	Check(token string) auth.Caller
	Token(namespace string) (string, bool)
}

// Server is the handlers of the admin listener.
type Server struct {
	// Tenants and Plans are nil in a role that has no tenant registry.
	Tenants Tenants
	Plans   *tenant.Plans
	Tokens  Tokens
	Metrics prometheus.Gatherer
	// MetricsToken, unless blank, may read all the metrics and do nothing else.
	MetricsToken string
	// Ready returns why the process should get no traffic, or nil.
	Ready func() error
}

// Page is the answer of /tenants. Its counts are of all tenants, whatever the filter.
type Page struct {
	Total    int                   `json:"total"`
	ByPhase  map[tenant.Phase]int  `json:"by_phase"`
	BySource map[tenant.Source]int `json:"by_source"`
	Tenants  []tenant.Status       `json:"tenants"`
	// Next is the value of ?after= for the next page, if there is one.
	Next string `json:"next,omitempty"`
}

// NewRegistry returns a registry of metrics that has those of the process.
func NewRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector())
	registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

// Register adds the built-in routes to mux. Those about tenants and plans are left out if s.Tenants is nil.
func (s *Server) Register(mux *http.ServeMux) {
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", s.ready)
	mux.Handle("GET /metrics", s.metricsHandler())
	for pattern, handler := range map[string]http.HandlerFunc{
		"GET /plans":                s.plans,
		"GET /tenants":              s.list,
		"GET /tenants/{name}":       s.get,
		"GET /tenants/{name}/token": s.token,
		"GET /debug/pprof/":         pprof.Index,
		"GET /debug/pprof/profile":  pprof.Profile,
	} {
		if s.Tenants != nil || strings.Contains(pattern, "/debug/") {
			mux.Handle(pattern, s.OperatorOnly(handler))
		}
	}
}

// Add puts routes on mux, behind the operator's token.
func (s *Server) Add(mux *http.ServeMux, routes Routes) {
	for pattern, handler := range routes {
		mux.Handle(pattern, s.OperatorOnly(handler))
	}
}

// tokenOf returns a bearer token, or the password of basic authentication, which is all that a URL can carry.
func tokenOf(r *http.Request) string {
	if _, password, ok := r.BasicAuth(); ok {
		return password
	}
	return auth.Bearer(r.Header.Get("Authorization"))
}

// OperatorOnly wraps a handler so that it answers 401 without the operator's token.
func (s *Server) OperatorOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !s.Tokens.Check(tokenOf(r)).Operator {
			apierror.New(http.StatusUnauthorized,
				"send the operator's token, $TENON_ADMIN_TOKEN, as Authorization: Bearer").Write(w)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (s *Server) ready(w http.ResponseWriter, _ *http.Request) {
	if err := s.Ready(); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	_, _ = fmt.Fprintln(w, "ok")
}

func (s *Server) list(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	limit := defaultLimit
	if text := query.Get("limit"); text != "" {
		limit, _ = strconv.Atoi(text)
		if limit < 1 || limit > MaxLimit {
			apierror.New(http.StatusBadRequest, "limit must be a number from 1 to %d", MaxLimit).Write(w)
			return
		}
	}
	phase := tenant.Phase(strings.ToLower(query.Get("phase")))
	after := query.Get("after")
	if phase != "" && !slices.Contains(tenant.Phases(), phase) {
		apierror.New(http.StatusBadRequest, "phase must be one of %v", tenant.Phases()).Write(w)
		return
	}
	page := Page{ByPhase: map[tenant.Phase]int{}, BySource: map[tenant.Source]int{}, Tenants: []tenant.Status{}}
	for _, t := range s.Tenants.List() {
		page.Total++
		page.ByPhase[t.Phase]++
		page.BySource[t.Source]++
		switch {
		case t.Name <= after || (phase != "" && t.Phase != phase):
		case len(page.Tenants) < limit:
			page.Tenants = append(page.Tenants, t)
		default:
			page.Next = page.Tenants[limit-1].Name
		}
	}
	WriteJSON(w, page)
}

func (s *Server) get(w http.ResponseWriter, r *http.Request) {
	if status, ok := s.Tenants.Get(r.PathValue("name")); ok {
		WriteJSON(w, status)
	} else {
		writeNoTenant(w, r)
	}
}

func (s *Server) token(w http.ResponseWriter, r *http.Request) {
	if token, ok := s.Tokens.Token(r.PathValue("name")); ok {
		w.Header().Set("Cache-Control", "no-store")
		WriteJSON(w, map[string]string{"token": token})
	} else {
		writeNoTenant(w, r)
	}
}

// PlansState is the answer of /plans.
type PlansState struct {
	Plans []string `json:"plans"`
	// SHA256 is the digest of the plans file that is in force. Error says why a newer file was refused.
	SHA256 string `json:"sha256,omitempty"`
	Error  string `json:"error,omitempty"`
}

func (s *Server) plans(w http.ResponseWriter, _ *http.Request) {
	state := PlansState{Plans: s.Plans.Names(), SHA256: s.Plans.Digest()}
	if err := s.Plans.Problem(); err != nil {
		state.Error = err.Error()
	}
	WriteJSON(w, state)
}
