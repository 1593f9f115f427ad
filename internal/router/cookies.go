package router

import (
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// maxExpiries bounds the Set-Cookie lines that the router adds to one answer, so that the headers still fit
// into the buffer of a proxy in front.
const maxExpiries = 12

// withoutDomain removes from a Set-Cookie line each Domain attribute that is too wide. A cookie without one applies
// only to the host that set it.
func withoutDomain(line string, tooWide func(domain string) bool) string {
	parts := strings.Split(line, ";")
	attributes := slices.DeleteFunc(parts[1:], func(attribute string) bool {
		name, value, _ := strings.Cut(attribute, "=")
		isDomain := strings.EqualFold(strings.TrimSpace(name), "domain")
		return isDomain && tooWide(strings.ToLower(strings.Trim(value, " \t.\"")))
	})
	return strings.Join(parts[:1+len(attributes)], ";")
}

// dropShadowedCookies removes the cookies that a request has twice with different values, and returns their names.
//
// A script on a sibling host can set a cookie for the whole domain, which the browser then sends beside the host's
// own of that name, and before it if its path is longer. Nothing in the request tells the two apart.
func dropShadowedCookies(header http.Header) (shadowed []string) {
	all := strings.Join(header["Cookie"], "; ")
	if !mayRepeatName(all) {
		return nil
	}
	pairs := strings.Split(all, ";")
	first := map[string]string{}
	conflicts := map[string]bool{}
	for _, pair := range pairs {
		name, value := cutCookie(pair)
		earlier, seen := first[name]
		if !seen {
			first[name] = value
		} else if earlier != value && !conflicts[name] {
			conflicts[name] = true
			shadowed = append(shadowed, name)
		}
	}
	if shadowed == nil {
		return nil
	}
	pairs = slices.DeleteFunc(pairs, func(pair string) bool {
		name, _ := cutCookie(pair)
		return conflicts[name]
	})
	delete(header, "Cookie")
	if len(pairs) > 0 {
		header.Set("Cookie", strings.TrimSpace(strings.Join(pairs, ";")))
	}
	return shadowed
}

// mayRepeatName reports whether two cookies have the same name, or there are too many to compare. It does not
// allocate, so an ordinary request costs nothing.
func mayRepeatName(cookies string) bool {
	names := make([]string, 0, 32)
	for pair := range strings.SplitSeq(cookies, ";") {
		name, _ := cutCookie(pair)
		if len(names) == cap(names) || slices.Contains(names, name) {
			return true
		}
		names = append(names, name)
	}
	return false
}

func cutCookie(pair string) (name, value string) {
	name, value, _ = strings.Cut(pair, "=")
	return strings.TrimSpace(name), strings.TrimSpace(value)
}

// expireOnDomain returns Set-Cookie lines that delete the named cookies where they were set for the domain or for one
// of its parents, under each cookie path that matches path. The lines leave a host's own cookies alone.
func expireOnDomain(names []string, domain, path string) (lines []string) {
	// Invalid names are dropped first. Otherwise thousands of them would be tried with each of thousands of paths.
	invalid := func(name string) bool { return !httpguts.ValidHeaderFieldName(name) }
	names = slices.DeleteFunc(slices.Clone(names), invalid)
	if len(names) == 0 {
		return nil
	}
	domains := []string{domain}
	for strings.Count(domain, ".") > 1 {
		_, domain, _ = strings.Cut(domain, ".")
		domains = append(domains, domain)
	}
	path, _, _ = strings.Cut(path, ";")
	for end := 1; end <= len(path); end++ {
		if end < len(path) && path[end] != '/' && path[end-1] != '/' {
			continue
		}
		for _, name := range names {
			for _, domain := range domains {
				if len(lines) == maxExpiries {
					return lines
				}
				lines = append(lines, name+"=; Max-Age=0; Domain="+domain+"; Path="+path[:end])
			}
		}
	}
	return lines
}
