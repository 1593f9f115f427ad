package router

import (
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// maxExpiries bounds the Set-Cookie lines that the router adds to one answer, which a proxy in front must have room for.
const maxExpiries = 12

// withoutDomain takes out of a Set-Cookie line each Domain attribute that is too wide. The cookie is then its host's.
func withoutDomain(line string, tooWide func(domain string) bool) string {
	parts := strings.Split(line, ";")
	attributes := slices.DeleteFunc(parts[1:], func(attribute string) bool {
		name, value, _ := strings.Cut(attribute, "=")
		return strings.EqualFold(strings.TrimSpace(name), "domain") && tooWide(strings.ToLower(strings.Trim(value, " \t.\"")))
	})
	return strings.Join(parts[:1+len(attributes)], ";")
}

// dropShadowedCookies takes out the cookies that a request has twice with different values, and returns their names.
//
// A script on a sibling host can set a cookie for the whole domain, which the browser then sends beside the host's
// own of that name, and before it if its path is longer. Nothing in the request tells the two apart.
func dropShadowedCookies(header http.Header) (shadowed []string) {
	all := strings.Join(header["Cookie"], "; ")
	if !mayRepeatName(all) {
		return nil
	}
	pairs := strings.Split(all, ";")
	first, conflicts := map[string]string{}, map[string]bool{}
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

// mayRepeatName spares an ordinary request any allocation. It is true also of more cookies than it can compare.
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

// expireOnDomain returns Set-Cookie lines that delete the named cookies of the domain, and of those above it,
// with any path that a request for path can have brought. They leave a host's own cookies alone.
func expireOnDomain(names []string, domain, path string) (lines []string) {
	// Names that add no line go first, or thousands of them would be tried with each of thousands of paths.
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !httpguts.ValidHeaderFieldName(name) })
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
