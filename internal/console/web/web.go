// Package web serves the console's pages, for tenants and for the operator.
//
// A page has no logic of its own. It calls the console's API, within this process and with the visitor's credential, so
// pages and API have the same rights, limits and audit trail. A page's scripts reach that API through a bridge, which
// exchanges the session's cookie for its credential.
package web

import (
	"crypto/rand"
	"errors"
	"html/template"
	"net/http"
	"net/url"
	"strings"

	"github.com/tenon-faas/tenon/internal/auth/identity"
	"github.com/tenon-faas/tenon/internal/auth/session"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/fair"
	"github.com/tenon-faas/tenon/internal/console"
	"github.com/tenon-faas/tenon/internal/console/admin"
	"github.com/tenon-faas/tenon/internal/console/api"
	"github.com/tenon-faas/tenon/internal/store/stream"
)

// The addresses that pages link or redirect to.
const (
	root         = "/console"
	homePath     = root + "/functions"
	signInPath   = root + "/signin"
	operatorPath = root + "/operator"
	scriptPath   = root + "/ui"
)

// Options configure a Site.
type Options struct {
	// Console is the console's API. It also gets every request that is not for a page.
	Console *console.Server
	// OperatorAPI is the handler of an [admin.OperatorAPI], in this process or in the leading controller.
	OperatorAPI http.Handler
	// Demo is set if demo logins are on.
	Demo bool
	// OperatorToken signs the operator in. Every replica derives the keys for cookies and sessions from it.
	OperatorToken string
	// Streams keeps the sessions.
	Streams *stream.Conn
}

// Site is the console's handler.
type Site struct {
	Options
	// shared are the services behind the API.
	shared        *console.Options
	mux, operator *http.ServeMux
	jar           *jar
	memory        *fair.Budget
	sessions      *session.Store
	assets        *assets
	pages         map[string]*template.Template
	providers     *providers
	month         monthCache
}

// New returns a site with every page.
func New(opts Options) *Site {
	shared := &opts.Console.Options
	s := &Site{
		Options: opts, shared: shared, mux: http.NewServeMux(), operator: http.NewServeMux(),
		jar: newJar(opts.OperatorToken), assets: newAssets(),
		memory:    fair.NewBudget(totalMemory, tenantMemory),
		sessions:  session.NewStore(opts.Streams, opts.OperatorToken, shared.Log),
		providers: newProviders(shared.Accounts.Config, shared.Accounts.Verifier, shared.Log),
	}
	s.operator.Handle("/", opts.OperatorAPI)
	s.operator.Handle(admin.CreateRoute, admin.Creator{
		Client: shared.Accounts.Client, Namespaces: shared.Accounts.Namespaces,
		Plans: shared.Functions.Plans, Record: shared.Audit.RecordOperator,
	})
	s.pages = s.parsePages()
	s.mux.Handle("GET "+root+"/static/{version}/{name}", s.assets)
	for pattern, handle := range map[string]func(*visit) error{
		"GET /signin":            s.signInPage,
		"POST /signin":           s.signIn,
		"GET /signin/{provider}": s.leaveForProvider,
		"GET /callback":          s.returnFromProvider,
		"POST /signout":          s.signOut,
		"/":                      s.notFound,
	} {
		s.handle(pattern, anyone, handle)
	}
	for pattern, handle := range map[string]func(*visit) error{
		"GET /{$}":        s.home,
		"GET /reference":  s.reference,
		"POST /team":      s.switchTeam,
		"GET /ui/current": s.current,
	} {
		s.handle(pattern, signedIn, handle)
	}
	for pattern, handle := range map[string]func(*visit) error{
		"GET /welcome":          s.welcome,
		"GET /functions":        s.functions,
		"GET /new":              s.newFunction,
		"GET /functions/{name}": s.function,
		"GET /secrets":          s.secrets,
		"GET /keys":             s.keys,
		"GET /quota":            s.quota,
		"GET /usage":            s.usage,
		"GET /audit":            s.audit,
		"GET /calls":            s.calls,
		"GET /calls/{id}":       s.call,
		"/ui/api/":              s.bridge,
		"POST /ui/check":        s.lintCode,
		"POST /ui/test/{name}":  s.callFromTestPanel,
	} {
		s.handle(pattern, asTenant, handle)
	}
	for pattern, handle := range map[string]func(*visit) error{
		"GET /operator":                s.tenants,
		"GET /operator/tenants/{name}": s.tenant,
		"GET /operator/workers":        s.workers,
		"/ui/operator/":                s.operatorBridge,
	} {
		s.handle(pattern, asOperator, handle)
	}
	return s
}

func (s *Site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch path := r.URL.Path; {
	case path == root, path == "/" && strings.Contains(r.Header.Get("Accept"), "text/html"):
		http.Redirect(w, r, root+"/", http.StatusFound)
	case path == "/": // not a browser: perhaps a load balancer's check, which wants a 200
		s.guard(anyone, s.signInPage)(w, r)
	case strings.HasPrefix(path, root+"/") && !strings.HasPrefix(path+"/", api.BasePath+"/"):
		s.mux.ServeHTTP(w, r)
	default:
		s.Console.ServeHTTP(w, r)
	}
}

// audience is whom a route is for.
type audience int

const (
	anyone audience = iota
	signedIn
	asTenant
	asOperator
)

// visit is one request from a browser: for a page, or from a page's script.
type visit struct {
	*http.Request
	w    http.ResponseWriter
	site *Site
	// session is nil until the visitor has signed in.
	session *session.Session
	key     session.Key
	// who is set for a person whom the API need not verify again: one who has a grant, or is signing in right now.
	who *identity.Identity
	// memory is nil for a page that anyone may see. Those pages are small.
	memory *fair.Reservation
	// nonce lets the editor's inline styles past the content security policy.
	nonce string
}

func (s *Site) handle(pattern string, who audience, handle func(*visit) error) {
	method, path, _ := strings.Cut(pattern, "/")
	s.mux.HandleFunc(method+root+"/"+path, s.guard(who, handle))
}

// guard wraps a page's handler with the checks for its audience, its memory budget and the rendering of its errors.
func (s *Site) guard(who audience, handle func(*visit) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v := &visit{Request: r, w: w, site: s, nonce: rand.Text()}
		v.setHeaders()
		err := v.admit(who)
		if err == nil && v.session != nil {
			stop := v.endWithSession()
			defer stop()
			release := v.countMemory(who)
			defer release()
			if !v.fromScript() { // for a script, either the API or visit.decode reserves the memory
				err = v.reserve(workingMemory)
			}
		}
		if err == nil {
			err = handle(v)
		}
		if err != nil {
			v.fail(err)
		}
	}
}

func (v *visit) setHeaders() {
	header := v.w.Header()
	header.Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; "+
		"style-src 'self' 'nonce-"+v.nonce+"'; img-src 'self' data:; "+
		"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'")
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
}

// errNoTenant is the refusal for a member of an operators' group at a tenant's page. Their sign-in has made no tenant.
var errNoTenant = apierror.Forbidden("you have no tenant of your own yet")

// admit resumes the visitor's session, and refuses a visitor who is not in a route's audience.
func (v *visit) admit(who audience) error {
	if new(http.CrossOriginProtection).Check(v.Request) != nil {
		return apierror.Forbidden("this came from a page of another site; open the console, and do it there")
	}
	if who == anyone {
		return nil
	}
	if err := v.resume(); err != nil {
		return err
	}
	if err := v.checkView(); err != nil {
		return err
	}
	switch {
	case who == asTenant && v.session.OnlyOperator:
		return apierror.Forbidden("the operator's token has no functions of its own; sign out, and sign in as a tenant")
	case who == asTenant && v.session.Operator && v.session.Tenant() == "":
		return errNoTenant
	case who == asTenant:
		return v.checkTenant()
	case who == asOperator:
		return v.checkOperator()
	}
	return nil
}

func (v *visit) fromScript() bool { return strings.HasPrefix(v.URL.Path, scriptPath+"/") }

func (v *visit) redirect(to string) error {
	http.Redirect(v.w, v.Request, to, http.StatusSeeOther)
	return nil
}

// fail reports an error: as JSON to a script, by asking to sign in for a 401, and otherwise on an error page.
func (v *visit) fail(err error) {
	e, ok := errors.AsType[*apierror.Error](err)
	if !ok {
		if v.Context().Err() == nil { // otherwise the browser has left
			v.site.shared.Log.Warn("a page failed", "path", v.URL.Path, "error", err)
		}
		e = apierror.New(http.StatusInternalServerError,
			"the page could not be made; try again, and tell the operator if that lasts")
	}
	switch {
	case v.fromScript():
		e.Write(v.w)
	case errors.Is(err, errNoTenant):
		_ = v.render("enter", "Your own tenant", nil)
	case e.Status != http.StatusUnauthorized:
		_ = v.renderStatus(e.Status, "error", http.StatusText(e.Status), e)
	case v.session != nil: // the session's token is no longer accepted
		_ = v.endSessions() // if the session stays, its next request is refused again
		_ = v.askToSignIn(withoutView(*v.URL), e)
	case v.URL.Path == root+"/" || v.Method != http.MethodGet:
		_ = v.redirect(signInPath)
	default:
		_ = v.redirect(signInPath + "?" + url.Values{"next": {withoutView(*v.URL)}}.Encode())
	}
}

func (s *Site) notFound(v *visit) error {
	_ = v.resume() // it only decides whether the page has a menu
	return apierror.New(http.StatusNotFound, "there is no such page")
}

func (s *Site) home(v *visit) error {
	if v.session.Operator {
		return v.redirect(operatorPath)
	}
	return v.redirect(homePath)
}
