package router

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpguts"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/auth"
)

const (
	fissionPrefix = "X-Fission-"
	// backendHost is the Host that a function sees, except on its own host. The caller's is in X-Forwarded-Host.
	backendHost = "localhost:8888"
)

// rewrite makes c.out, the request that the function sees. It has the caller's headers, which it changes.
func (c *call) rewrite(covered int) {
	header, proxied := c.in.Header, c.proxied()
	c.addHeader(fissionPrefix+"Full-Url", c.in.URL.RequestURI())
	c.addForwarding(proxied)
	host := backendHost
	if c.onFunctionHost() {
		host = c.in.Host
		if !proxied || header["X-Forwarded-Proto"] == nil {
			c.addHeader("X-Forwarded-Proto", c.router.publicScheme)
		}
	}

	// Any other offer is dropped, such as that of h2c, which Java's client makes.
	socket := c.in.ContentLength == 0 && httpguts.HeaderValuesContainsToken(header["Connection"], "upgrade") && strings.EqualFold(header.Get("Upgrade"), "websocket")
	trailers := httpguts.HeaderValuesContainsToken(header["Te"], "trailers")
	dropHopHeaders(header)
	for name := range header {
		switch name {
		case "Expect", "Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto":
			delete(header, name)
		default:
			if forged(name, proxied) {
				delete(header, name)
			}
		}
	}
	if auth.HideCookies(header); trailers {
		header.Set("Te", "trailers")
	}
	if socket {
		header.Set("Connection", "Upgrade")
		header.Set("Upgrade", "websocket")
	}
	c.out, c.target = *c.in, pathAfter(c.in.URL, covered)
	c.out.URL, c.out.Host, c.out.Body, c.out.ContentLength = &c.target, host, nil, 0 // the call has taken the body
}

// onFunctionHost reports whether the call came to a function's own host, now or before it was stored.
func (c *call) onFunctionHost() bool {
	if !c.invoked {
		return c.origin == functionOrigin
	}
	namespace, o := c.router.ownerOfHost(hostOf(c.in))
	return o == functionOrigin && namespace == c.namespace
}

// dropHopHeaders takes out those that are about one connection.
func dropHopHeaders(header http.Header) {
	for _, names := range header["Connection"] {
		for name := range strings.SplitSeq(names, ",") {
			if name = strings.TrimSpace(name); !strings.EqualFold(name, "keep-alive") {
				header.Del(name)
			}
		}
	}
	for name := range header {
		switch name {
		case "Connection", "Proxy-Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Te", "Trailer", "Transfer-Encoding", "Upgrade":
			delete(header, name)
		}
	}
}

func (c *call) addHeader(name, value string) {
	if c.headers == nil {
		c.headers = c.headerRoom[:0]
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
