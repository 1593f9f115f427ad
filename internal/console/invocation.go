package console

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/call/invoke"
	"github.com/tenon-faas/tenon/internal/call/route"
	"github.com/tenon-faas/tenon/internal/console/api"
)

var (
	// originOfURL matches the scheme and the host at the start of a whole URL.
	originOfURL = regexp.MustCompile(`^(?i:https?)://([^/?#]*)`)
	// percentSign matches a percent sign, with its two digits if it starts an escape.
	percentSign = regexp.MustCompile(`%([0-9A-Fa-f]{2})?`)
)

// invocationTarget returns the function that a request to invoke names, with its stage or revision.
func (r *request) invocationTarget() (invoke.Target, error) {
	target := invoke.Target{
		Tenant: r.tenant.Name, Function: r.name(), TellCold: true, MayPostpone: true, FollowRoute: true,
	}
	stage, revision := r.Header.Get(api.StageHeader), r.Header.Get(api.RevisionHeader)
	switch {
	case stage != "" && revision != "":
		return target, apierror.Invalid("send %s or %s, and not both", api.StageHeader, api.RevisionHeader)
	case revision != "":
		sequence, err := strconv.ParseInt(revision, 10, 64)
		if err != nil || sequence < 1 {
			return target, apierror.Invalid("%s is %.80q; write a revision's number", api.RevisionHeader, revision)
		}
		target.Version = fissionv1.VersionName(target.Function, sequence)
	case stage != "" && stage != tenonv1.Production:
		target.Alias = tenonv1.AliasName(target.Function, stage)
	}
	return target, nil
}

// invocation returns the request that the function sees, with the method and the path that the headers ask for.
func (r *request) invocation(target invoke.Target) (*http.Request, error) {
	out := r.forFunction()
	out.Method = strings.ToUpper(cmp.Or(r.Header.Get(api.MethodHeader), http.MethodPost))
	if !httpguts.ValidHeaderFieldName(out.Method) || out.Method == http.MethodConnect {
		return nil, apierror.Invalid("%s is %.80q; write a method such as GET", api.MethodHeader, out.Method)
	}
	typed := r.Header.Get(api.PathHeader)
	var host string
	if origin := originOfURL.FindStringSubmatch(typed); origin != nil {
		host = strings.ToLower(origin[1])
		typed = typed[len(origin[0]):]
	}
	if label, _, _ := strings.Cut(host, "."); route.IsFunctionLabel(label) {
		if label != hostLabelOf(target) || !httpguts.ValidHostHeader(host) {
			return nil, apierror.Invalid("%.100q is the host of another function, stage or revision; "+
				"call that one, or give only the path", host)
		}
		out.Host = host
	}
	out.URL = parseTyped(typed)
	out.URL.RawQuery = cmp.Or(out.URL.RawQuery, escapeTyped(r.URL.RawQuery))
	// These two are about the console's answer, and not about the function's, which is wrapped in that.
	out.Header.Del("Accept-Encoding")
	out.Header.Del("Upgrade")
	return out, nil
}

// hostLabelOf returns the first label of the host at which the public reaches a target.
func hostLabelOf(target invoke.Target) string {
	switch {
	case target.Alias != "":
		return route.StageLabel(target.Tenant, target.Alias)
	case target.Version != "":
		return route.VersionLabel(target.Tenant, target.Version)
	}
	return route.FunctionLabel(target.Tenant, target.Function)
}

// parseTyped reads a path and a query as a browser's address bar does, so it takes any text. A percent sign of the
// path that starts no escape stands for itself.
func parseTyped(typed string) *url.URL {
	typed, _, _ = strings.Cut(typed, "#")
	path, query, _ := strings.Cut(escapeTyped(typed), "?")
	path = percentSign.ReplaceAllStringFunc(route.Clean(path), func(sign string) string {
		if sign == "%" {
			return "%25"
		}
		return sign
	})
	parsed, _ := url.ParseRequestURI(path) // all that it could refuse has been escaped
	parsed.RawQuery = query
	return parsed
}

// escapeTyped percent-encodes what a request line cannot carry. It takes text that is not UTF-8 for Latin-1, in which
// browsers and some libraries send a header.
func escapeTyped(typed string) string {
	if !utf8.ValidString(typed) {
		var runes []rune
		for _, b := range []byte(typed) {
			runes = append(runes, rune(b))
		}
		typed = string(runes)
	}
	var escaped []byte
	for _, b := range []byte(typed) {
		if b <= ' ' || b > '~' {
			escaped = fmt.Appendf(escaped, "%%%02X", b)
		} else {
			escaped = append(escaped, b)
		}
	}
	return string(escaped)
}
