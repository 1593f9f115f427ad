package apiserver

import (
	"net/http"
	"regexp"
)

var packageStatusPath = regexp.MustCompile(`^(/apis/fission\.io/v1/namespaces/[^/]+/packages/[^/]+)/status$`)

// withPackageStatus treats an update of a Package's status as an update of the whole Package. Fission's CLI v1.27
// needs the path of the subresource, and v1.22 needs the status to be no subresource. A CRD cannot give both.
func withPackageStatus(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if match := packageStatusPath.FindStringSubmatch(r.URL.Path); match != nil && r.Method == http.MethodPut {
			r = r.Clone(r.Context())
			r.URL.Path = match[1]
			r.URL.RawPath = ""
		}
		next.ServeHTTP(w, r)
	})
}
