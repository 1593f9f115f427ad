// Package mirror is a proxy between one build and the operator's mirror of a package registry.
//
// The build talks to an address on its own loopback, and Tenon forwards to the mirror. So the
// mirror may be anywhere that Tenon can reach, and the build never holds the mirror's credentials.
// A build can only read, and only below the mirror's path.
package mirror

import (
	"errors"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"path"
	"slices"
	"strings"
)

// idleConnections is about as many as a package manager opens.
const idleConnections = 16

var errInvalid = errors.New("the URL of the operator's mirror is not valid")

// Gateway forwards a build's requests to the mirror.
type Gateway struct {
	url *url.URL
	// scope is the prefix of every path that a build may read. It ends in a slash.
	scope     string
	transport *http.Transport
}

// New returns a gateway to the mirror at an http or https URL. Close it when the build has ended.
func New(address string) (*Gateway, error) {
	u, err := url.Parse(address)
	if err != nil {
		return nil, errInvalid // without the URL, which may hold a password
	}
	scope := path.Clean("/" + u.Path)
	if strings.TrimPrefix(path.Base(scope), "+") == "simple" { // a Python index has its files beside it
		scope = path.Dir(scope)
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: idleConnections}
	return &Gateway{url: u, scope: strings.TrimSuffix(scope, "/") + "/", transport: transport}, nil
}

// Close drops the connections to the mirror.
func (g *Gateway) Close() { g.transport.CloseIdleConnections() }

// URL returns the mirror's URL, with no slash at its end, for a build that finds the gateway at origin.
func (g *Gateway) URL(origin string) string {
	return origin + strings.TrimSuffix(g.url.EscapedPath(), "/")
}

// Links returns a replacer that turns the mirror's URLs into the gateway's, also where JSON escapes their slashes.
func (g *Gateway) Links(origin string) *strings.Replacer {
	var pairs []string
	for _, user := range []*url.Userinfo{g.url.User, nil} {
		theirs := (&url.URL{Scheme: g.url.Scheme, User: user, Host: g.url.Host}).String() + g.scope
		ours := origin + g.scope
		pairs = append(pairs, theirs, ours, strings.ReplaceAll(theirs, "/", `\/`), ours)
	}
	return strings.NewReplacer(pairs...)
}

func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		http.Error(w, "tenon: a build can only read from the mirror", http.StatusMethodNotAllowed)
		return
	}
	if !g.allows(r.URL.Path) {
		http.Error(w, "tenon: a build can only read packages below "+g.scope+" of the mirror", http.StatusForbidden)
		return
	}
	proxy := httputil.ReverseProxy{
		Transport: g.transport, Rewrite: g.rewrite, ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelDebug),
		ModifyResponse: func(response *http.Response) error {
			rewriteResponse(response, g.Links("http://"+r.Host))
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			http.Error(w, "tenon: the operator's mirror does not answer: "+err.Error(), http.StatusBadGateway)
		},
	}
	proxy.ServeHTTP(w, r)
}

// allows reports whether a build may read a path. It refuses anything that some server might treat
// as a parent directory, and npm's routes for accounts.
func (g *Gateway) allows(name string) bool {
	rest, below := strings.CutPrefix(name+"/", g.scope)
	segments := strings.FieldsFunc(rest, func(r rune) bool { return r == '/' || r == '\\' })
	if !below || strings.Contains(rest, "%") || (len(segments) > 0 && segments[0] == "-") {
		return false
	}
	return !slices.ContainsFunc(segments, func(segment string) bool { return strings.HasPrefix(segment, "..") })
}

// rewrite addresses a request to the mirror, with the operator's credentials and only the headers
// that a download needs.
func (g *Gateway) rewrite(r *httputil.ProxyRequest) {
	out := r.Out
	out.URL.Scheme = g.url.Scheme
	out.URL.Host = g.url.Host
	out.URL.User = nil
	out.Host = ""
	out.Header = http.Header{}
	out.Body = nil
	out.ContentLength = 0
	for _, name := range []string{"Accept", "User-Agent", "Range", "If-None-Match", "If-Modified-Since"} {
		out.Header[name] = r.In.Header[name]
	}
	if user := g.url.User; user != nil {
		password, _ := user.Password()
		out.SetBasicAuth(user.Username(), password)
	}
}
