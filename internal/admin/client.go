package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/tenon-faas/tenon/internal/tenant"
)

const clientTimeout = 30 * time.Second

// Client reads an admin listener.
type Client struct{ URL, Token string }

// List returns the tenants in a phase, or all of them for "".
func (c Client) List(ctx context.Context, phase string) ([]tenant.Status, error) {
	all := []tenant.Status{}
	query := url.Values{"limit": {strconv.Itoa(MaxLimit)}, "phase": {phase}}
	for {
		var page Page
		if err := c.get(ctx, "/tenants?"+query.Encode(), &page); err != nil {
			return nil, err
		}
		if all = append(all, page.Tenants...); page.Next == "" {
			return all, nil
		}
		query.Set("after", page.Next)
	}
}

// Get returns one tenant.
func (c Client) Get(ctx context.Context, name string) (tenant.Status, error) {
	var status tenant.Status
	err := c.get(ctx, "/tenants/"+url.PathEscape(name), &status)
	return status, err
}

// Plans returns the state of the plans.
func (c Client) Plans(ctx context.Context) (state PlansState, err error) {
	err = c.get(ctx, "/plans", &state)
	return state, err
}

// TenantToken returns a tenant's token.
func (c Client) TenantToken(ctx context.Context, name string) (string, error) {
	var answer struct{ Token string }
	err := c.get(ctx, "/tenants/"+url.PathEscape(name)+"/token", &answer)
	return answer.Token, err
}

func (c Client) get(ctx context.Context, path string, into any) error {
	ctx, cancel := context.WithTimeout(ctx, clientTimeout)
	defer cancel()
	body, err := c.Open(ctx, http.MethodGet, path, nil)
	if err != nil {
		return err
	}
	defer body.Close()
	return json.NewDecoder(body).Decode(into)
}

// Open returns the body of an answer of 200, and any other as an error.
func (c Client) Open(ctx context.Context, method, path string, body io.Reader) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(c.URL, "/")+path, body)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.Token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, fmt.Errorf("no answer from %s; is tenon serve running, or the port forwarded? (%w)", c.URL, errors.Unwrap(err))
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	var answer struct{ Error string }
	_ = json.NewDecoder(response.Body).Decode(&answer)
	return nil, errors.New(cmp.Or(answer.Error, c.URL+" answered "+response.Status+"; is that Tenon's admin address?"))
}
