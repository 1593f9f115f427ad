package auth

import (
	"net/http"
	"slices"
	"strings"
)

// Cookies are not scoped by port. So when the web console and a router share a host, a browser sends the console's
// cookies to the router's functions, and lets those functions overwrite them. This file prevents both.

// mayHoldCookie is a cheap check that lets most headers skip parsing.
func mayHoldCookie(line string) bool { return strings.Contains(line, CookiePrefix) }

// isConsoleCookie reports whether a name=value pair, or a Set-Cookie line, is for a cookie of the web console. It
// ignores a leading "=", because a browser sends a cookie that has no name as its value alone.
func isConsoleCookie(text string) bool {
	name := strings.TrimPrefix(strings.TrimLeft(text, " \t="), "__Host-")
	return strings.HasPrefix(name, CookiePrefix+"session") || strings.HasPrefix(name, CookiePrefix+"flow")
}

// HideCookies removes the web console's cookies from a request's headers.
func HideCookies(header http.Header) {
	if !slices.ContainsFunc(header["Cookie"], mayHoldCookie) {
		return
	}
	rest := slices.DeleteFunc(strings.Split(strings.Join(header["Cookie"], "; "), ";"), isConsoleCookie)
	delete(header, "Cookie")
	if len(rest) > 0 {
		header.Set("Cookie", strings.TrimSpace(strings.Join(rest, ";")))
	}
}

// ProtectCookies removes from a response's headers every line that would set a cookie of the web console.
func ProtectCookies(header http.Header) {
	if lines := header["Set-Cookie"]; slices.ContainsFunc(lines, mayHoldCookie) {
		header["Set-Cookie"] = slices.DeleteFunc(lines, isConsoleCookie)
	}
}
