package router

import (
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/auth"
)

const (
	fissionPrefix = "X-Fission-"
	// backendHost is the Host that a function sees. The caller's is in X-Forwarded-Host.
	backendHost = "localhost:8888"
)

// rewrite makes the request that the function sees.
func (c *call) rewrite(r *httputil.ProxyRequest) {
	in, out := r.In, r.Out
	out.URL, out.Host, out.Body = &c.target, backendHost, nil // the call has taken the body
	header, proxied := out.Header, c.proxied()
	for name := range header {
		if forged(name, proxied) {
			delete(header, name)
		}
	}
	auth.HideCookies(header)
	delete(header, "Expect")
	if upgrade := header["Upgrade"]; len(upgrade) > 0 && (!strings.EqualFold(upgrade[0], "websocket") || in.ContentLength != 0) {
		delete(header, "Upgrade") // such as the offer of h2c that Java's client makes
		delete(header, "Connection")
	}

	c.addHeader(fissionPrefix+"Full-Url", in.URL.RequestURI())
	c.addForwarding(proxied)
}

func (c *call) addHeader(name, value string) {
	if c.headers == nil {
		c.headers = make([][2]string, 0, 10)
	}
	c.headers = append(c.headers, [2]string{name, value})
}

func (c *call) addParam(name, value string) {
	c.addHeader(http.CanonicalHeaderKey(fissionPrefix+"Params-"+name), escapeControls(value))
}

func appendFunction(headers [][2]string, fn *fissionv1.Function) [][2]string {
	return append(headers,
		[2]string{fissionPrefix + "Function-Uid", string(fn.UID)},
		[2]string{fissionPrefix + "Function-Name", fn.Name},
		[2]string{fissionPrefix + "Function-Namespace", fn.Namespace},
		[2]string{fissionPrefix + "Function-Resourceversion", fn.ResourceVersion})
}

// escapeControls percent-encodes the bytes that a header cannot carry.
func escapeControls(value string) string {
	isControl := func(r rune) bool { return r < ' ' || r == 0x7f }
	if !strings.ContainsFunc(value, isControl) {
		return value
	}
	var escaped []byte
	for _, b := range []byte(value) {
		if isControl(rune(b)) {
			escaped = fmt.Appendf(escaped, "%%%02X", b)
		} else {
			escaped = append(escaped, b)
		}
	}
	return string(escaped)
}

// pathAfter drops the first covered bytes of u's decoded path, and keeps the
// caller's own encoding of the rest and of the query.
func pathAfter(u *url.URL, covered int) url.URL {
	rest := url.URL{Path: u.Path[covered:], RawQuery: u.RawQuery, ForceQuery: u.ForceQuery}
	if rest.Path == "" {
		rest.Path = "/"
	} else if raw := u.RawPath; raw != "" {
		for ; covered > 0; covered-- {
			if raw[0] == '%' {
				raw = raw[2:]
			}
			raw = raw[1:]
		}
		if strings.HasPrefix(raw, "/") {
			rest.RawPath = raw
		}
	}
	return rest
}
