package admin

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
	"strconv"
	"time"

	"github.com/tenon-faas/tenon/internal/tenant"
)

const clientTimeout = 30 * time.Second

// Client makes requests to a [Server], with the operator's token.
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
		all = append(all, page.Tenants...)
		if page.Next == "" {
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

// Workers returns the workers of each language.
func (c Client) Workers(ctx context.Context) (groups []WorkerGroup, err error) {
	err = c.get(ctx, "/workers", &groups)
	return groups, err
}

// TenantToken returns a tenant's token.
func (c Client) TenantToken(ctx context.Context, name string) (string, error) {
	var answer struct{ Token string }
	err := c.get(ctx, "/tenants/"+url.PathEscape(name)+"/token", &answer)
	return answer.Token, err
}

// Suspend suspends a tenant, and returns its status once it runs nothing.
func (c Client) Suspend(ctx context.Context, name string) (status tenant.Status, err error) {
	err = c.do(ctx, http.MethodPost, "/tenants/"+url.PathEscape(name)+"/suspend", nil, &status)
	return status, err
}

// Resume ends a tenant's suspension, and returns its status once it is served again.
func (c Client) Resume(ctx context.Context, name string) (status tenant.Status, err error) {
	err = c.do(ctx, http.MethodPost, "/tenants/"+url.PathEscape(name)+"/resume", nil, &status)
	return status, err
}

// SetPlan moves a tenant to a plan, and returns its status once that shows the plan.
func (c Client) SetPlan(ctx context.Context, name, plan string) (status tenant.Status, err error) {
	body, _ := json.Marshal(map[string]string{"plan": plan}) // plain data
	err = c.do(ctx, http.MethodPut, "/tenants/"+url.PathEscape(name)+"/plan", bytes.NewReader(body), &status)
	return status, err
}

func (c Client) get(ctx context.Context, path string, into any) error {
	return c.do(ctx, http.MethodGet, path, nil, into)
}

func (c Client) do(ctx context.Context, method, path string, content io.Reader, into any) error {
	ctx, cancel := context.WithTimeout(ctx, clientTimeout)
	defer cancel()
	return c.endpoint().Decode(ctx, method, path, content, into)
}

// Open sends a request and returns the body of the response. Any status but 200 is an error.
func (c Client) Open(ctx context.Context, method, path string, body io.Reader) (io.ReadCloser, error) {
	return c.endpoint().Open(ctx, method, path, body)
}

func (c Client) endpoint() Endpoint {
	return Endpoint{
		URL:           c.URL,
		Authorization: "Bearer " + c.Token,
		BadURL:        func(err error) error { return err },
		Unreachable: func(err error) error {
			return fmt.Errorf("no answer from %s; is tenon serve running, or the port forwarded? (%w)", c.URL, err)
		},
		Refused: func(response *http.Response) error {
			var refusal struct{ Error string }
			_ = json.NewDecoder(response.Body).Decode(&refusal)
			const hint = "; is that Tenon's admin address, and on a cluster the controller's?"
			return errors.New(cmp.Or(refusal.Error, c.URL+" answered "+response.Status+hint))
		},
	}
}
