package admin

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
)

// Endpoint sends requests to an admin listener. Each client words the errors itself, to name the role that it expected
// there and how to reach it.
type Endpoint struct {
	// URL has no path.
	URL string
	// Authorization, unless blank, is sent in the header of that name. Otherwise URL may hold a password.
	Authorization string

	// BadURL returns the error for a URL that does not parse. Its argument quotes the URL.
	BadURL func(error) error
	// Unreachable returns the error for a request that got no response. Its argument does not quote the URL.
	Unreachable func(error) error
	// Refused returns the error for a response whose status is not 200.
	Refused func(*http.Response) error
}

// Open sends a request, and returns the body of a response with status 200.
func (e Endpoint) Open(ctx context.Context, method, path string, body io.Reader) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(e.URL, "/")+path, body)
	if err != nil {
		return nil, e.BadURL(err)
	}
	if e.Authorization != "" {
		request.Header.Set("Authorization", e.Authorization)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, e.Unreachable(errors.Unwrap(err))
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		return nil, e.Refused(response)
	}
	return response.Body, nil
}

// Decode sends a request, and decodes the JSON of a response with status 200.
func (e Endpoint) Decode(ctx context.Context, method, path string, body io.Reader, into any) error {
	content, err := e.Open(ctx, method, path, body)
	if err != nil {
		return err
	}
	defer content.Close()
	return json.NewDecoder(content).Decode(into)
}
