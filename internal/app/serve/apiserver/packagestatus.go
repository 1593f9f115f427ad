package apiserver

import (
	"net/http"
	"regexp"
)

var packageStatusPath = regexp.MustCompile(`^(/apis/fission\.io/v1/namespaces/[^/]+/packages/[^/]+)/status$`)

// withPackageStatus takes an update of a Package's status for one of the Package. Fission's CLI
// v1.27 needs that path, and v1.22 needs the status to be no subresource, which a CRD cannot both give.
func withPackageStatus(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if match := packageStatusPath.FindStringSubmatch(r.URL.Path); match != nil && r.Method == http.MethodPut {
			r = r.Clone(r.Context())
			r.URL.Path, r.URL.RawPath = match[1], ""
		}
		next.ServeHTTP(w, r)
	})
}
