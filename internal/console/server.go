// Package console is the self-service API: /console/api, and /fn for calls.
//
// It checks who asks and what they send, and leaves the work to the packages
// account and deploy. The OpenAPI document comes from the handlers' types.
package console

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tenon-faas/tenon/internal/console/api"

	"github.com/danielgtaylor/huma/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/tenon-faas/tenon/internal/auth"
	"github.com/tenon-faas/tenon/internal/auth/account"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/datadir"
	"github.com/tenon-faas/tenon/internal/base/fair"
	"github.com/tenon-faas/tenon/internal/base/httpserve"
	"github.com/tenon-faas/tenon/internal/build/lint"
	"github.com/tenon-faas/tenon/internal/call/async"
	"github.com/tenon-faas/tenon/internal/call/invoke"
	"github.com/tenon-faas/tenon/internal/console/deploy"
	"github.com/tenon-faas/tenon/internal/record/audit"
	"github.com/tenon-faas/tenon/internal/record/logs"
	"github.com/tenon-faas/tenon/internal/record/usage"
)

// callPath is the root of the routes that pass a call on to a function.
const callPath = "/fn"

// Logs holds what functions have printed.
type Logs interface {
	Read(ctx context.Context, q logs.Query) ([]logs.Line, error)
	Follow(ctx context.Context, q logs.Query, take func([]logs.Line) error) error
}

// Options configure a Server.
type Options struct {
	Accounts  *account.Accounts
	Functions *deploy.Writer
	Router    invoke.Router
	Logs      Logs
	Linter    lint.Checker
	Audit     *audit.Trail
	Usage     *usage.Reader
	Calls     *async.Store
	// Proxies are believed about whose request they pass on.
	Proxies   auth.Proxies
	Resources ResourceMeter
	// LogRetention is the installation's.
	LogRetention time.Duration
	Config       Config
	// Address is the one that the console listens on.
	Address net.Addr
	// DefaultRouterURL counts if Config names none.
	DefaultRouterURL string
	// Domain is the one under which each function has a host, or "".
	Domain string
	// Scratch is a directory for uploads.
	Scratch string
	Metrics prometheus.Registerer
	Log     *slog.Logger
}

// Server is the console's handler.
type Server struct {
	Options
	mux      *http.ServeMux
	methods  map[string]map[string]http.HandlerFunc
	document *huma.OpenAPI
	memory   *fair.Budget
	uploads  *fair.Budget
	rates    rateLimiter
	rechecks rechecks
	requests *prometheus.CounterVec
	// closing ends the streams.
	closing context.Context
	close   context.CancelFunc
}

// New returns a server with every route.
func New(opts Options) *Server {
	if !isLoopback(opts.Address) && opts.Config.Demo(opts.Address) {
		opts.Log.Warn("demo logins are on: whoever reaches the console can run code, " +
			"and whoever guesses a login has its tenant")
	}
	s := &Server{Options: opts, mux: http.NewServeMux(), methods: map[string]map[string]http.HandlerFunc{}, document: newDocument()}
	s.memory, s.uploads = fair.NewBudget(totalMemory, tenantMemory), fair.NewBudget(allUploads, tenantUploads)
	s.closing, s.close = context.WithCancel(context.Background())
	s.requests = promauto.With(opts.Metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "tenon_console_requests_total", Help: "Requests to the console, by operation and by the status that the console gave.",
	}, []string{"operation", "code"})
	s.addIdentity()
	s.addFunctions()
	s.addRevisions()
	s.addCalls()
	s.addStoredCalls()
	s.addLogs()
	s.addSchedules()
	s.addSecrets()
	s.addLists()
	s.addQuota()
	s.addUsage()
	s.addAudit()
	s.addDocument()
	s.mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		apierror.New(http.StatusNotFound, "there is no such route; %s/openapi.json lists them", api.BasePath).Write(w)
	})
	return s
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.mux.ServeHTTP(w, r) }

// EndStreams has those who follow logs reconnect, so that a shutdown need not wait for them.
func (s *Server) EndStreams() { s.close() }

// mount answers a wrong method itself, since the mux would not do so in JSON.
func (s *Server) mount(method, path string, handler http.HandlerFunc) {
	if s.methods[path] == nil {
		byMethod := map[string]http.HandlerFunc{}
		s.methods[path] = byMethod
		s.mux.HandleFunc(api.BasePath+path, func(w http.ResponseWriter, r *http.Request) {
			if handler := byMethod[r.Method]; handler != nil {
				handler(w, r)
				return
			}
			allowed := strings.Join(slices.Sorted(maps.Keys(byMethod)), ", ")
			w.Header().Set("Allow", allowed)
			apierror.New(http.StatusMethodNotAllowed, "this route takes only: %s", allowed).Write(w)
		})
	}
	s.methods[path][method] = handler
}

// serve signs the caller in and runs do, which answers unless it fails.
func (s *Server) serve(op operation, do func(*request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodDelete {
			r = r.WithContext(datadir.WithReserve(r.Context()))
		}
		ctx, cancel := context.WithCancelCause(r.Context())
		defer cancel(nil)
		r = r.WithContext(ctx)
		defer httpserve.DisconnectOnCancel(r)()
		req := &request{Request: r, w: w, ctx: ctx, cancel: cancel, server: s, op: op, status: op.successStatus()}
		defer req.cleanUp()
		err := req.authorize()
		if err == nil {
			err = req.admit()
		}
		if err == nil {
			err = do(req)
		}
		if err != nil {
			s.fail(req, err)
		}
		req.record("") // for a handler that has answered by itself
		s.requests.WithLabelValues(op.id, strconv.Itoa(req.status)).Inc()
	}
}

func (s *Server) fail(r *request, err error) {
	if cause := cancelledFor(r.Request); cause != nil {
		err = cause
	}
	e := explain(err)
	if r.status = e.Status; errors.Is(r.ctx.Err(), context.Canceled) && errors.Is(err, context.Canceled) {
		r.status = statusCallerGone
	} else if e.Cause != nil && e.Status != http.StatusForbidden {
		s.Log.Warn("console request failed", "operation", r.op.id, "namespace", r.tenant.Name, "status", e.Status, "error", e.Cause)
	}
	r.record(e.Message)
	r.refuse(e)
}
