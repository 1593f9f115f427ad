package router

import (
	"io"
	"net/http"
	"slices"
	"strings"
)

// origin says whose a request's host is, which decides what a browser may be told there.
type origin uint8

const (
	// noOrigin is that of a call that no browser makes: by a function, a trigger or the console's wrapper.
	noOrigin origin = iota
	// fissionOrigin is a bare path or a custom host of a plan with shared routes.
	fissionOrigin
	// tenantOrigin is <namespace>.<domain>, and functionOrigin a console function's own host.
	tenantOrigin
	functionOrigin
	// sharedOrigin is one on which tenants that do not trust each other are served.
	sharedOrigin
)

// originWideHeaders set state in a browser that outlasts the answer, and applies to more than its path.
var originWideHeaders = [...]string{
	"Set-Cookie", "Service-Worker-Allowed", "Clear-Site-Data", "Strict-Transport-Security", "Alt-Svc",
	"Nel", "Report-To", "Accept-Ch", "Use-As-Dictionary", "Secure-Session-Registration",
}

// sandboxPolicy is shared by all answers. It has no spare capacity, so adding to it makes a copy.
var sandboxPolicy = []string{"sandbox"}

// enterOrigin takes out of the request what the function may not see there.
func (c *call) enterOrigin(o origin) {
	c.origin = o
	switch o {
	case sharedOrigin:
		delete(c.in.Header, "Cookie")
	case tenantOrigin, functionOrigin:
		c.shadowed = dropShadowedCookies(c.in.Header)
	case noOrigin, fissionOrigin:
	}
}

// confine takes out of an answer what would reach other tenants through a browser.
// Interim answers need no care, since none is passed on.
func (c *call) confine(response *http.Response) {
	response.Status = "" // a socket's is passed on, and a browser takes a bare CR in it for the start of a header
	if c.origin == noOrigin {
		return
	}
	c.confineHeader(response.Header)
	if response.ContentLength < 0 && response.StatusCode != http.StatusSwitchingProtocols {
		c.confineHeader(response.Trailer)
		response.Body = &confinedTrailers{ReadCloser: response.Body, call: c, response: response}
	}
	// These are not put in the function's header, from which its Connection header could take them out.
	if c.origin == sharedOrigin {
		c.w.Header()["Content-Security-Policy"] = sandboxPolicy
	}
	for _, line := range expireOnDomain(c.shadowed, c.router.opts.Domain, c.in.URL.EscapedPath()) {
		c.w.Header().Add("Set-Cookie", line)
	}
}

func (c *call) confineHeader(header http.Header) {
	delete(header, "Set-Cookie2")
	if c.origin == sharedOrigin {
		for _, name := range originWideHeaders {
			delete(header, name)
		}
		return
	}
	tooWide := func(string) bool { return true }
	if c.origin == fissionOrigin {
		tooWide = c.router.inDomain
	} else {
		keepSiteCookies(header)
	}
	for i, line := range header["Set-Cookie"] {
		header["Set-Cookie"][i] = withoutDomain(line, tooWide)
	}
}

// keepSiteCookies keeps Clear-Site-Data from clearing cookies, which a browser does for every host of the site.
func keepSiteCookies(header http.Header) {
	const name = "Clear-Site-Data"
	if header[name] == nil {
		return
	}
	var kept []string
	for kind := range strings.SplitSeq(strings.Join(header[name], ","), ",") {
		kind = strings.TrimSpace(kind)
		if kind == `"*"` {
			kept = append(kept, `"cache"`, `"storage"`)
		} else if slices.Contains([]string{`"cache"`, `"storage"`, `"executionContexts"`, `"clientHints"`}, kind) {
			kept = append(kept, kind)
		}
	}
	delete(header, name)
	if kept != nil {
		header.Set(name, strings.Join(kept, ", "))
	}
}

// confinedTrailers is a streamed body, whose trailers are known once it has been read and closed.
type confinedTrailers struct {
	io.ReadCloser
	call     *call
	response *http.Response
}

func (b *confinedTrailers) Close() error {
	err := b.ReadCloser.Close()
	b.call.confineHeader(b.response.Trailer)
	return err
}
