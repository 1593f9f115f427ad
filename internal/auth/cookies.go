package auth

import (
	"net/http"
	"slices"
	"strings"
)

// A browser does not keep the ports of one host apart, so it shows the web
// console's cookies to a router there, and takes them from it.

func mayHoldCookie(line string) bool { return strings.Contains(line, CookiePrefix) }

// ownCookie takes a pair, or a Set-Cookie line. A browser sends a cookie without a name as its value alone.
func ownCookie(text string) bool {
	name := strings.TrimPrefix(strings.TrimLeft(text, " \t="), "__Host-")
	return strings.HasPrefix(name, CookiePrefix+"session") || strings.HasPrefix(name, CookiePrefix+"flow")
}

// HideCookies takes the web console's out of a request's headers.
func HideCookies(header http.Header) {
	if !slices.ContainsFunc(header["Cookie"], mayHoldCookie) {
		return
	}
	rest := slices.DeleteFunc(strings.Split(strings.Join(header["Cookie"], "; "), ";"), ownCookie)
	if delete(header, "Cookie"); len(rest) > 0 {
		header.Set("Cookie", strings.TrimSpace(strings.Join(rest, ";")))
	}
}

// ProtectCookies keeps an answer from setting them.
func ProtectCookies(header http.Header) {
	if lines := header["Set-Cookie"]; slices.ContainsFunc(lines, mayHoldCookie) {
		header["Set-Cookie"] = slices.DeleteFunc(lines, ownCookie)
	}
}
