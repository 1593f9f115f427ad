package selfservice

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/tenon-faas/tenon/internal/cli"
	"github.com/tenon-faas/tenon/internal/console/api"
)

// The exit codes, beside those of every command.
const (
	exitDenied      = 3
	exitNotFound    = 4
	exitRefused     = 5
	exitFunction    = 6
	exitUnavailable = 7
)

func fail(code int, format string, args ...any) error {
	return cli.Exit{Code: code, Err: errors.New(printable(fmt.Sprintf(format, args...)))}
}

func exitsWith(err error, code int) bool {
	exit, ok := errors.AsType[cli.Exit](err)
	return ok && exit.Code == code
}

// client reaches one console as one tenant.
type client struct {
	url string
	login
	// base, unless it is blank, replaces the console's for a client that asks a router.
	base string
}

func functionPath(name string) string { return "/functions/" + url.PathEscape(name) }

func (c *client) request(ctx context.Context, method, path string, body io.Reader) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.url+cmp.Or(c.base, api.BasePath)+path, body)
	if err != nil {
		return nil, err
	}
	for name, value := range map[string]string{api.TokenHeader: c.Token, api.EnvHeader: c.Env, api.TeamHeader: c.Team} {
		if value != "" {
			request.Header.Set(name, value)
		}
	}
	return request, nil
}

// open returns the body of an answer that is no refusal.
func (c *client) open(request *http.Request) (io.ReadCloser, error) {
	response, err := c.send(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response.Body, nil
	}
	defer response.Body.Close()
	return nil, c.refusalIn(response)
}

func (c *client) sendOnce(request *http.Request) (*http.Response, error) {
	// A redirect would take the token along.
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	switch {
	case err == nil:
		return response, nil
	case c.base != "":
		return nil, fail(exitUnavailable, "the router at %s does not answer (%v); check $TENON_ROUTER_URL", c.url, errors.Unwrap(err))
	}
	return nil, fail(exitUnavailable, "the console at %s does not answer (%v); start it, or name another with tenon login --url", c.url, errors.Unwrap(err))
}

func (c *client) refusalIn(response *http.Response) error {
	var refused struct{ Error string }
	switch {
	case json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&refused) == nil && refused.Error != "":
		return fail(exitCodeOf(response.StatusCode), "%s", refused.Error)
	case c.base != "":
		return fail(exitNotFound, "%s answered %s; check that it is a router, and that --tenant names one of its tenants", c.url, response.Status)
	}
	return fail(exitUnavailable, "%s answered %s, and is not a console that works; check the URL that tenon login was given", c.url, response.Status)
}

func exitCodeOf(status int) int {
	switch status {
	case http.StatusUnauthorized, http.StatusForbidden:
		return exitDenied
	case http.StatusNotFound:
		return exitNotFound
	case http.StatusBadGateway:
		return exitFunction
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		return exitUnavailable
	}
	return exitRefused
}

// do fills in answer, and returns it as it came.
func (c *client) do(request *http.Request, answer any) ([]byte, error) {
	body, err := c.open(request)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	data, err := io.ReadAll(body)
	if err == nil {
		err = json.Unmarshal(data, answer)
	}
	if err != nil {
		return nil, fail(exitUnavailable, "the answer of %s cannot be read (%v); check that it is a console's URL", c.url, err)
	}
	return data, nil
}

// call sends in, unless that is nil, as JSON.
func (c *client) call(ctx context.Context, method, path string, in, answer any) ([]byte, error) {
	var body []byte
	if in != nil {
		body, _ = json.Marshal(in) // it holds plain data only
	}
	request, err := c.request(ctx, method, path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	return c.do(request, answer)
}
