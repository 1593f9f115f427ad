package web

import (
	"net/url"
	"strconv"

	"github.com/tenon-faas/tenon/internal/console/api"
)

// requestRows is how many requests a page lists.
const requestRows = 50

// requestList is a page of a function's request log.
type requestList struct {
	api.Requests
	// Filter is failed, slow, or blank for all. Cursor is blank on the first page.
	Filter, Cursor string
	Problem        error
}

// readRequests reads the page that the address asks for. function is the function's path in the API.
func readRequests(v *visit, function string) requestList {
	asked := v.URL.Query()
	list := requestList{Cursor: asked.Get("cursor")}
	query := url.Values{"limit": {strconv.Itoa(requestRows)}, "cursor": {list.Cursor}}
	if filter := asked.Get("only"); filter == "failed" || filter == "slow" {
		list.Filter = filter
		query.Set(filter, "true")
	}
	list.Requests, list.Problem = get[api.Requests](v, function+"/requests?"+query.Encode())
	return list
}
