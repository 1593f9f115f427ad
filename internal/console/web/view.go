package web

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
)

// All tabs of a browser share one session, so a team switch or a sign-in in one changes whom the others act for.
// A page's view identifies the tenant that it was rendered for. Its links and scripts send the view back, in this query
// parameter or this header, and are refused if the session now acts for another tenant.
const (
	viewParam  = "view"
	viewHeader = "X-Tenon-View"
)

// cacheLag is how long a console waits for its cache to show a tenant, which another replica may have just made.
const cacheLag = time.Second

// view returns the session's view. It is the tenant's UID, so a tenant that is made again under the same name has
// another.
func (v *visit) view() string {
	if v.session == nil {
		return ""
	}
	return cmp.Or(string(v.session.Tenant()), "operator")
}

func outOfDate(status int) error {
	return apierror.New(status, "this page is out of date: since it was opened, this browser has switched teams "+
		"or signed in anew; copy what you have typed, and reload it")
}

// checkView refuses a request that comes from a page of another tenant. A page that is opened by its address alone
// needs no view, since it shows whose it is. Data does not show that, so a script or a download must send its view or
// the CSRF token.
func (v *visit) checkView() error {
	given := cmp.Or(v.Header.Get(viewHeader), v.URL.Query().Get(viewParam))
	changes := v.Method != http.MethodGet && v.Method != http.MethodHead
	switch {
	case given != "" && given != v.view():
		return outOfDate(http.StatusPreconditionFailed)
	case (changes || given == "" && v.fromScript()) && !v.hasCSRFToken():
		return outOfDate(http.StatusForbidden)
	}
	return nil
}

// checkTenant refuses a session whose tenant has been deleted, also if another has its name by now.
func (v *visit) checkTenant() error {
	if v.namespace() == nil {
		ctx, cancel := context.WithTimeout(v.Context(), cacheLag)
		defer cancel()
		_ = lifecycle.Until(ctx, func() bool { return v.namespace() != nil })
	}
	if ns := v.namespace(); ns == nil || ns.DeletionTimestamp != nil {
		return apierror.New(http.StatusGone, "this page is out of date: its tenant has been deleted")
	}
	return nil
}

// current serves a page's check of whether it is up to date. admit has compared its view already.
func (s *Site) current(v *visit) error {
	if v.session.Operator { // an operator's pages stay valid when the operator's own tenant is deleted
		return v.sendJSON(struct{}{}, nil)
	}
	return v.sendJSON(struct{}{}, v.checkTenant())
}

// withoutView returns the path and query of an address, without the view parameter.
func withoutView(address url.URL) string {
	if query := address.Query(); query.Has(viewParam) {
		query.Del(viewParam)
		address.RawQuery = query.Encode()
	}
	return address.RequestURI()
}
