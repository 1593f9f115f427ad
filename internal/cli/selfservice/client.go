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

// fail returns an error that ends the command with an exit code.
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
	// base is blank for a console. A client that asks a router has the router's base path here.
	base string
}

func functionPath(name string) string { return "/functions/" + url.PathEscape(name) }

func (c *client) request(ctx context.Context, method, path string, body io.Reader) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.url+cmp.Or(c.base, api.BasePath)+path, body)
	if err != nil {
		return nil, err
	}
	credential := map[string]string{api.TokenHeader: c.Token, api.EnvHeader: c.Env, api.TeamHeader: c.Team}
	for name, value := range credential {
		if value != "" {
			request.Header.Set(name, value)
		}
	}
	return request, nil
}

// open sends a request, and returns the body of the answer. A refusal is returned as an error.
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
	// Redirects are not followed, since that would send the token to another address.
	client := http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(request)
	switch {
	case err == nil:
		return response, nil
	case c.base != "":
		return nil, fail(exitUnavailable, "the router at %s does not answer (%v); check $TENON_ROUTER_URL",
			c.url, errors.Unwrap(err))
	}
	return nil, fail(exitUnavailable,
		"the console at %s does not answer (%v); start it, or name another with tenon login --url",
		c.url, errors.Unwrap(err))
}

// refusalIn returns the error for an answer that is not a success.
func (c *client) refusalIn(response *http.Response) error {
	var refused struct{ Error string }
	err := json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&refused)
	switch {
	case err == nil && refused.Error != "":
		return fail(exitCodeOf(response.StatusCode), "%s", refused.Error)
	case c.base != "":
		return fail(exitNotFound,
			"%s answered %s; check that it is a router, and that --tenant names one of its tenants",
			c.url, response.Status)
	}
	return fail(exitUnavailable,
		"%s answered %s, and is not a console that works; check the URL that tenon login was given",
		c.url, response.Status)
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

// do sends a request, and decodes its JSON into answer. It also returns the JSON as it came, for --output json.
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
		return nil, fail(exitUnavailable, "the answer of %s cannot be read (%v); check that it is a console's URL",
			c.url, err)
	}
	return data, nil
}

// call is do for a request whose body is in, as JSON. With a nil in, there is no body.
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
